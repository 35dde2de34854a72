"""The 500 Hz process that sends motor commands over Unitree DDS."""
