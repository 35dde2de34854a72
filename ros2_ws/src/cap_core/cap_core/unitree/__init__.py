"""Unitree's DDS topics, message serialization and remote control."""
