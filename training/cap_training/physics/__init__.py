"""The robot model, the terrain data, and the physics backends that simulate them."""
