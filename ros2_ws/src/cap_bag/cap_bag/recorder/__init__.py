"""The `recorder` node, which records whole runs and saves snapshots around fault events."""
