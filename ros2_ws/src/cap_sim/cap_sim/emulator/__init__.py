"""Emulation of the G1's firmware, DDS topics, operator and faults."""
