"""Bag readers and writers. They do not depend on a ROS installation."""
