"""Recording, replay and corruption of bags."""
