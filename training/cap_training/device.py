"""The compute device, with CUDA graphs, compilation and mixed precision to keep a GPU saturated.

Warp and torch capture separate graphs, which are replayed in turn on one stream. They cannot share a graph: MuJoCo
Warp's solver pauses and resumes the capture for its loops, which torch's allocator does not support. Separate graphs
are cheap, because a replay takes only microseconds of host time.
"""

from __future__ import annotations

import contextlib
import gc
from typing import Any, Callable, ContextManager, Iterator, TypeVar, cast

import torch
import warp as wp

from cap_core.errors import CapError
from cap_training.config import DeviceConfig

Function = TypeVar("Function", bound=Callable[..., Any])
GraphStep = Callable[[], None]
"""A capturable function: its inputs and outputs are preallocated tensors, and it never synchronizes with the host."""

_WARMUP_CALL_COUNT = 3


class Device:
    """Selects one GPU or the CPU as the current device of both Warp and torch."""

    def __init__(self, config: DeviceConfig, index: int = 0) -> None:
        self.is_gpu = config.kind == "cuda" or (config.kind == "auto" and torch.cuda.is_available())
        if self.is_gpu and index >= torch.cuda.device_count():
            raise CapError(
                f"GPU {index} is required, but torch {torch.__version__} finds {torch.cuda.device_count()} GPUs. "
                "Check the driver and the number of processes, or use --device.kind cpu."
            )
        self.torch_device = torch.device("cuda", index) if self.is_gpu else torch.device("cpu")
        wp.set_device(str(self.torch_device))
        if self.is_gpu:
            torch.cuda.set_device(self.torch_device)
            torch.cuda.set_stream(wp.stream_to_torch(wp.get_stream()))
            torch.backends.cudnn.benchmark = True
            torch.backends.cuda.matmul.allow_tf32 = True
        has_bfloat16 = self.is_gpu and torch.cuda.get_device_capability() >= (8, 0)
        self.dtype = torch.bfloat16 if (has_bfloat16 if config.bfloat16 is None else config.bfloat16) else torch.float32
        self.name = torch.cuda.get_device_name() if self.is_gpu else "CPU"
        self._use_compile = self.is_gpu if config.compile is None else config.compile
        self._use_graphs = self.is_gpu and config.graphs
        self._side_stream = torch.cuda.Stream() if self.is_gpu else None

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Return `torch.zeros(shape)` on this device."""
        return torch.zeros(shape, dtype=dtype, device=self.torch_device)

    def autocast(self) -> ContextManager[Any]:
        """Return the mixed-precision context. Its weight cache is off, because it would go stale in a CUDA graph."""
        return torch.autocast(self.torch_device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False)

    def compile_function(self, function: Function) -> Function:
        """Apply `torch.compile`, if it is enabled. `function` must not modify its arguments."""
        return cast(Function, torch.compile(function, fullgraph=True, dynamic=False)) if self._use_compile else function

    def capture_graph(self, step: GraphStep) -> GraphStep:
        """Return a function that runs `step` as one CUDA graph launch, or `step` itself if graphs are disabled."""
        return _CudaGraph(step) if self._use_graphs else step

    @contextlib.contextmanager
    def run_on_side_stream(self, function: Callable[[], None]) -> Iterator[None]:
        """Run `function` on a second CUDA stream, concurrently with the `with` block. On a CPU, it runs first."""
        if self._side_stream is None:
            function()
            yield
            return
        self._side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side_stream):
            function()
        yield
        torch.cuda.current_stream().wait_stream(self._side_stream)

    def synchronize(self) -> None:
        """Wait for all queued kernels."""
        if self.is_gpu:
            torch.cuda.synchronize()

    def get_rng_state(self) -> torch.Tensor:
        """Return a copy of the state of torch's random number generator for this device."""
        return torch.cuda.get_rng_state() if self.is_gpu else torch.get_rng_state()

    def set_rng_state(self, state: torch.Tensor) -> None:
        """Restore a state from `get_rng_state`."""
        (torch.cuda.set_rng_state if self.is_gpu else torch.set_rng_state)(state)


@contextlib.contextmanager
def explain_out_of_memory(flag: str, value: int) -> Iterator[None]:
    """Convert a failed torch or Warp allocation to a `CapError` that names the `flag` to lower and its `value`."""
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.cuda.OutOfMemoryError) or str(error).startswith("Failed to allocate")):
            raise
        raise CapError(
            f"Out of device memory with {flag}={value}. Lower {flag}, or stop other processes that use the device."
        ) from None


class _CudaGraph:
    """Runs `step` eagerly to warm up, then replays it. Capture executes nothing, so each call runs it exactly once."""

    def __init__(self, step: GraphStep) -> None:
        self._step, self._call_count = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self._call_count += 1
        if self._call_count > _WARMUP_CALL_COUNT:
            self._graph.replay()
            return
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            self._step()
        torch.cuda.synchronize()
        if self._call_count == _WARMUP_CALL_COUNT:
            gc.collect()  # Freeing a Warp array during the capture would invalidate the capture.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._step()


class WarpGraph:
    """Replays a sequence of Warp launches, on a GPU or a CPU. The first call runs eagerly, which loads the kernels."""

    def __init__(self, step: GraphStep) -> None:
        self._step = step
        self._graph: wp.Graph | None = None

    def __call__(self) -> None:
        """Run the step once."""
        if self._graph is not None:
            wp.capture_launch(self._graph)
            return
        self._step()
        gc.collect()
        with wp.ScopedCapture(force_module_load=False) as capture:
            self._step()
        self._graph = capture.graph
