"""A test double of Isaac Gym Preview 4's tensor API, on plain MuJoCo. It shares no code with the trainer.

It reproduces the layouts and restrictions in NVIDIA's manual and public tasks, and rejects what it does not model.
"""
