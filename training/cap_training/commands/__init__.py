"""The commands `cap-train`, `cap-evaluate` and `cap-compare`."""

from cap_core.utils.cli import PackageExtra

_LEARNING_MODULES = ("torch", "warp", "mujoco", "mujoco_warp")
_OUTPUT_MODULES = ("matplotlib", "onnx", "onnxruntime", "safetensors", "tensorboard", "tqdm")
EXTRA = PackageExtra("train", "Training", _LEARNING_MODULES + _OUTPUT_MODULES)
