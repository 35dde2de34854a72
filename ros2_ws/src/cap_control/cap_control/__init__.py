"""The 50 Hz controller and the 500 Hz motor link."""
