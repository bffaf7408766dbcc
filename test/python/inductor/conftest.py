import os

import pytest
import torch

import tegula
from tegula.inductor import _kernel


@pytest.fixture(scope="session", autouse=True)
def _inductor_settings(tmp_path_factory):
    pytest.importorskip("triton")
    folder = str(tmp_path_factory.mktemp("inductor"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TORCHINDUCTOR_CACHE_DIR", folder)
        yield


@pytest.fixture(autouse=True)
def _quick_compiling():
    from torch._inductor import config

    quick = {"inductor_default_autotune_warmup": 0, "inductor_default_autotune_rep": 0}
    with config.patch(quick | {"compile_threads": 1}):
        yield


@pytest.fixture
def launched(monkeypatch):
    """The names of the generated kernels that tegula has launched during a test."""
    names, launcher = [], _kernel.Kernel.launcher

    def recording(kernel, owner):
        native = launcher(kernel, owner)

        class Recorder:
            def on_stream(self, grid, stream):
                names.append(kernel.usual.name)
                return native.on_stream(grid, stream)

        return Recorder()

    monkeypatch.setattr(_kernel.Kernel, "launcher", recording)
    forget_kernels()
    yield names
    forget_kernels()


def forget_kernels():
    """Leaves what a new process would find: the caches on disk."""
    from torch._inductor.async_compile import CompiledTritonKernels
    from torch._inductor.codecache import PyCodeCache

    torch.compiler.reset()
    PyCodeCache.cache_clear()
    CompiledTritonKernels.cache_clear()


@pytest.fixture
def restart():
    return forget_kernels


@pytest.fixture
def enabled():
    tegula.inductor.enable(simulate=True)
    yield
    tegula.inductor.disable()
