"""World-model inference, depth health and the node `world_model`."""
