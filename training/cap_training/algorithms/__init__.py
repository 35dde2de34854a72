"""PPO, world-model learning and distillation, with their losses, optimizers and schedule."""
