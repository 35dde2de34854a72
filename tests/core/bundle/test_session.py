import os
from pathlib import Path

import pytest

from cap_core.bundle.session import prepare_providers
from cap_core.errors import CapError


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize(("provider", "expected"), [("cpu", "1"), ("cuda", "0"), ("tensorrt", "0")])
def test_gpu_providers_disable_tf32(provider, expected):
    prepare_providers(provider, b"graph")
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == expected


def test_tensorrt_cache_is_reused_only_for_identical_graph(tmp_path):
    def get_cache_directory(graph):
        (name, options), fallback = prepare_providers("tensorrt", graph)
        assert (name, options["trt_engine_cache_enable"]) == ("TensorrtExecutionProvider", "True")
        assert fallback == ("CUDAExecutionProvider", {})
        return Path(options["trt_engine_cache_path"])

    first, repeated, other = map(get_cache_directory, (b"first", b"first", b"other"))
    assert first == repeated != other
    assert first.is_dir()
    assert tmp_path in first.parents


def test_unwritable_cache_error_names_directory(tmp_path):
    (tmp_path / "cap").touch()
    with pytest.raises(CapError, match="cap/tensorrt"):
        prepare_providers("tensorrt", b"graph")
