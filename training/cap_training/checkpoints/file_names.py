"""The names of the files and directories in a run directory."""

CONFIG = "config.json"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
BUNDLE = "bundle"
TENSORBOARD = "tensorboard"
EVALUATIONS = "evaluations.jsonl"
ALL = (CHECKPOINT, WEIGHTS, BUNDLE, CONFIG, TENSORBOARD, EVALUATIONS)
