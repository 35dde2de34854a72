"""The 50 Hz state machine that runs the policy, and the node `controller`."""
