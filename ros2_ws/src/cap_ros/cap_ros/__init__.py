"""The ROS code that all nodes share: topic names, message conversion, QoS, parameters and shutdown."""
