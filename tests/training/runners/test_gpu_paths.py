"""Checks on a CPU that the trainer follows the rules of CUDA graphs, torch.compile and CUDA kernel launches."""

import ctypes
import importlib

import pytest
import torch
import warp as wp
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cap_core.errors import CapError
from cap_training.device import Device, explain_out_of_memory
from training_rig import (
    FREQUENT_FAULTS,
    RECIPE_OPTIONS,
    assert_tensors_equal,
    make_tiny_config,
    make_trainer,
    run_iterations,
)

SYNCHRONIZING_OPERATIONS = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "equal", "is_nonzero"}
KERNEL_MODULES = [
    "cap_sim.depth_noise.corruption",
    "cap_sim.depth_noise.d435",
    "cap_training.physics.mujoco_warp.backend",
    *(f"cap_training.envs.{name}" for name in ("camera", "motors", "rays")),
    *(f"cap_training.envs.mdp.{name}" for name in ("commands", "curriculum", "events", "observations")),
    *(f"cap_training.envs.mdp.{name}" for name in ("reward_manager", "reward_state", "terminations")),
]


class MockCudaGraph(TorchDispatchMode):
    """Records the operations of the first call. Later calls replay them into the same memory, and skip `step`."""

    def __init__(self, step):
        super().__init__()
        self.step, self.operations = step, []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert name not in SYNCHRONIZING_OPERATIONS, f"{name} synchronizes with the host"
        has_boolean_index = any(getattr(index, "dtype", 0) == torch.bool for index in tree_leaves(args[1:2]))
        assert not (name.startswith("index") and has_boolean_index), f"{name} has a data-dependent shape"
        result = operation(*args, **(kwargs or {}))
        assert not any(x.is_meta for x in tree_leaves(result) if torch.is_tensor(x)), f"{name} has no device argument"
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            self.operations.append((operation, args, kwargs or {}, result))
        return result

    def __call__(self):
        if not self.operations:
            with torch.device("meta"), self:
                return self.step()
        with torch.no_grad():
            for operation, args, kwargs, result in self.operations:
                for recorded, replayed in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs))):
                    if torch.is_tensor(recorded) and recorded is not replayed:
                        recorded.data.copy_(replayed)
        return None


class MockGraphDevice(Device):
    def capture_graph(self, step):
        return MockCudaGraph(step)


class TracingDevice(Device):
    def compile_function(self, function):
        return torch.compile(function, fullgraph=True, dynamic=False, backend="aot_eager")


@pytest.mark.parametrize(
    ("preset", "options"),
    [
        *((preset, {}) for preset in ("default", "paper", "blind", "hiking", "pie", "binary-switch", "adapt")),
        ("default", RECIPE_OPTIONS),
    ],
)
def test_graph_replay_matches_eager_execution(preset, options):
    config = make_tiny_config(
        preset, **FREQUENT_FAULTS, **options, samples=500.0, method__switch_iterations=1, device__bfloat16=not options
    )
    eager, replayed = (run_iterations(make_trainer(config, device_type=cls), 3) for cls in (Device, MockGraphDevice))
    assert_tensors_equal(replayed.get_shared_state(), eager.get_shared_state())
    assert_tensors_equal(replayed.get_local_state(), eager.get_local_state())


@pytest.mark.long
@pytest.mark.parametrize(("preset", "options"), [("debug", {}), ("debug", RECIPE_OPTIONS), ("adapt", {})])
def test_compiled_functions_match_eager_gradients_without_recompiling(preset, options):
    config = make_tiny_config(preset, **FREQUENT_FAULTS, **options, ppo__minibatches=1, ppo__initial_std=5.0)
    eager, traced = (run_iterations(make_trainer(config, device_type=cls)) for cls in (Device, TracingDevice))
    for name, optimizer in eager.optimizers.items():
        torch.testing.assert_close(traced.optimizers[name].gradient, optimizer.gradient, atol=1e-4, rtol=1e-3)
    with torch._dynamo.config.patch(error_on_recompile=True):
        run_iterations(traced, 2)


@pytest.mark.parametrize("module_name", KERNEL_MODULES)
def test_kernels_compile_for_h100_within_argument_size_limit(module_name, tmp_path):
    module = importlib.import_module(module_name)
    wp.compile_aot_module(module, arch=90, module_dir=tmp_path, use_ptx=True)
    (ptx_path,) = tmp_path.glob("*.ptx")
    kernels = [x for x in vars(module).values() if isinstance(x, wp.Kernel) and x.func.__module__ == module_name]
    assert ptx_path.read_text().count(".entry") == len(kernels)
    for kernel in kernels:
        structs = [argument.type.ctype for argument in kernel.adj.args if hasattr(argument.type, "cls")]
        assert sum(map(ctypes.sizeof, structs)) + 64 * len(kernel.adj.args) < 4096


@pytest.mark.parametrize("error", [torch.cuda.OutOfMemoryError("CUDA"), RuntimeError("Failed to allocate 9 bytes")])
def test_out_of_memory_error_names_flag_and_value(error):
    with pytest.raises(CapError, match=r"--worlds=64\. Lower --worlds"), explain_out_of_memory("--worlds", 64):
        raise error


def test_other_runtime_errors_propagate():
    with pytest.raises(RuntimeError, match="other"), explain_out_of_memory("--worlds", 64):
        raise RuntimeError("other")
