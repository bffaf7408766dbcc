"""Fixtures shared by all Python tests.

A test that takes `device` runs on the simulator for each target and, when there is a GPU, on the
GPU for each code path. `-k sim_sm90` selects one of them, and `-m gpu` all that need a GPU.
Tests run in parallel and in any order. `make test-quick` leaves out those marked `slow`.
"""

import functools
import gc
import logging
import os

import pytest

import tegula

_DEVICES = {
    "sim_sm90": ("cpu", "sm_90a"),
    "sim_sm80": ("cpu", "sm_80"),
    "gpu_sm90": ("cuda", "sm_90a"),
    "gpu_sm80": ("cuda", "sm_80"),
}

# These run first, in this order, so that no worker is left alone with a long file at the end.
_LONG_FOLDERS = {"kernels": 0, "runtime": 1, "inductor": 2, "library": 3, "compiler": 4}


@functools.cache
def _gpu_capability():
    """The compute capability of the GPU as one number, or 0 without one."""
    if not tegula.is_available():
        return 0
    return tegula.runtime.driver.active.get_current_target().arch


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and is skipped without one")
    config.addinivalue_line("markers", "slow: takes about a second or more, with all its cases")
    config.addinivalue_line("filterwarnings", "ignore:.*runs in the simulator:RuntimeWarning")
    # Inductor's C++ compiles twice as fast without vector types, and the tests' tensors are tiny.
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "0")
    if hasattr(config, "workerinput"):
        # Every core has a worker, and OpenMP's idle threads would spin on the others' cores.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: _LONG_FOLDERS.get(item.path.parent.name, len(_LONG_FOLDERS)))
    for item in items:
        if "start_python" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the many objects that torch's import makes out of every garbage collection."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        # Dynamo's graphs and tegula's IR live briefly, and would set off many full collections.
        gc.set_threshold(50_000, 10, 10)
        gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _no_more_collections_of_imports():
    """The same for what a file's tests import later, such as Inductor."""
    yield
    gc.collect()
    gc.freeze()


def pytest_generate_tests(metafunc):
    explicit = any(
        "device" in str(m.args[0]) for m in metafunc.definition.iter_markers("parametrize")
    )
    if "device" in metafunc.fixturenames and not explicit:
        names = ["sim_sm90", "sim_sm80"]
        names += ["gpu_sm90"] * (_gpu_capability() == 90) + ["gpu_sm80"] * (_gpu_capability() > 0)
        marks = {"cpu": (), "cuda": pytest.mark.gpu}
        cases = [pytest.param(name, marks=marks[_DEVICES[name][0]]) for name in names]
        metafunc.parametrize("device", cases, indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _gpu_capability():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(request, tmp_path_factory):
    """Keeps the user's cache and settings out of the tests, and turns the compiler's checks on."""
    folder = tmp_path_factory.getbasetemp()
    if hasattr(request.config, "workerinput"):
        folder = folder.parent  # The workers of one run share what they compile.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEGULA_CACHE_DIR", str(folder / "tegula-cache"))
        patch.setenv("TEGULA_VERIFY", os.environ.get("TEGULA_VERIFY", "1"))
        patch.setenv("TEGULA_CHECK", os.environ.get("TEGULA_CHECK", "compiler"))
        for name in (
            "TEGULA_TARGET",
            "TEGULA_DEBUG",
            "TRITON_DEBUG",
            "TRITON_DEFAULT_FP_FUSION",
            "TEGULA_LOG",
            "TEGULA_PROGRAM",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="module")
def default_checks():
    """Turns the compiler's checks of itself off again, as users have it.

    They take a third of the time. This is for files about the host's side of kernels that other
    files check.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TEGULA_VERIFY")
        patch.delenv("TEGULA_CHECK")
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_torch_trace():
    """Pytest listens to every logger, and torch would then print each graph for this one."""
    trace = logging.getLogger("torch.__trace")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trace, "handlers", [])
        patch.setattr(trace, "addHandler", lambda handler: None)
        yield


@pytest.fixture
def device(request, monkeypatch):
    """The torch device to put tensors on, "cpu" or "cuda". `TEGULA_TARGET` is set to match."""
    kind, target = _DEVICES[request.param]
    monkeypatch.setenv("TEGULA_TARGET", target)
    return kind


@pytest.fixture
def decided():
    """A function that tells whether a kernel has a remark with some id and fields."""

    def has_remark(compiled, id, **fields):
        wanted = {name: str(value) for name, value in fields.items()}.items()
        return any(each.id == id and wanted <= each.fields.items() for each in compiled.remarks)

    return has_remark


@pytest.fixture
def target(device):
    """The code path that the `device` fixture selected: "sm_90a" or "sm_80"."""
    return os.environ["TEGULA_TARGET"]
