"""The preflight checks. `cap doctor` runs all of them, and every launch runs those in `computer`."""
