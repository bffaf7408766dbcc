from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from .runtime._arguments import Arguments, Leaf, Node
from .runtime._execution import Code
from .runtime._guards import Guards
from .runtime._interchange import View

VERSION: str
HOST: int
ANY_DEVICE: int

class Kernel:
    def info(self) -> dict[str, Any]: ...
    def launch_json(self) -> str: ...
    def stage(self, stage: int, /) -> bytes | None: ...
    def serialize(self) -> bytes: ...
    def load(self, device: int, /) -> dict[str, int]: ...
    def simulate(
        self,
        grid: tuple[int, int, int],
        values: Sequence[int],
        storages: Sequence[tuple[int, int]],
        /,
    ) -> None: ...

class Launch:
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

class Launcher:
    def __getitem__(self, grid: Any, /) -> Launch: ...
    def direct(self, grid: Any, /) -> Launch: ...
    def on_stream(self, grid: Any, stream: int, /) -> Launch: ...

def set_exception_factory(factory: Callable[[int, str, Any, Any], Exception], /) -> None: ...
def build_hash() -> str: ...
def find_ptxas() -> str | None: ...
def find_libdevice() -> str | None: ...
def compile(
    text: str | bytes,
    *,
    architecture: str | None = None,
    ptxas: bytes | None = None,
    libdevice: bytes | None = None,
    dump_dir: bytes | None = None,
    simulate: bool = False,
    last_stage: int = 0,
    keep_stages: bool = False,
) -> Kernel: ...
def deserialize(data: bytes, /) -> Kernel: ...
def allocate(device: int, size: int, /) -> int: ...
def free(device: int, address: int, /) -> None: ...
def fill(device: int, stream: int, destination: int, value: int, size: int, /) -> None: ...
def driver_version() -> int: ...
def device_count() -> int: ...
def current_device() -> int: ...
def device_info(device: int, /) -> dict[str, Any]: ...
def pointer_device(address: int, /) -> int: ...
def copy(device: int, stream: int, destination: int, source: int, size: int, /) -> None: ...
def synchronize(device: int, stream: int, /) -> None: ...
def is_capturing(device: int, stream: int, /) -> bool: ...

# The launcher. These are all the Python functions that it calls, besides the user's own.

# The name, is_constexpr, whether to specialize on the value and on alignment, the signature of the
# type (or of the elements) that an annotation fixes, and whether that is a pointer's.
Parameter: TypeAlias = tuple[str, bool, bool, bool, str | None, bool]
# A config, the keyword arguments that it adds, its hook, and how long the choice holds.
Choice: TypeAlias = tuple[
    object, dict[str, Any], Callable[[dict[str, Any]], object] | None, Guards | None
]
Resolve: TypeAlias = Callable[[Arguments, int], Code]  # The integer is the device.
Divert: TypeAlias = Callable[[Any], Callable[..., Any]]  # From a grid to a launch in Python.

def set_services(
    *,
    classify: Callable[[Any], tuple[int, object, int]],
    read_tensor: Callable[[Any, str], View],
    read_number: Callable[[Any], int | float],
    narrow_float: Callable[[float, str, str], int],
    refuse_keyword: Callable[[str, str, Sequence[str]], NoReturn],
    place: Callable[[str, Sequence[Leaf]], tuple[int, int]],
    join_streams: Callable[[Sequence[Leaf], int, int], Callable[[], None] | None],
    leaf: type[Leaf],
    node: type[Node],
    arguments: type[Arguments],
    missing: object,
) -> None: ...
def jit_launcher(
    name: str,
    parameters: Sequence[Parameter],
    *,
    options: tuple[str, ...],
    positional_limit: int,
    defaults: dict[str, Any],
    identify: Callable[[Any, str], tuple[int, bool]],
    resolve: Resolve,
    divert: Divert | None = None,
    diversions: Sequence[list[Any]] = (),
) -> Launcher: ...
def heuristics_launcher(
    inner: Launcher, values: dict[str, Callable[..., Any]], divert: Divert, /
) -> Launcher: ...
def tuner_launcher(
    inner: Launcher,
    tuner: object,
    keys: list[str],
    select: Callable[[Any, tuple[Any, ...], dict[str, Any]], Choice],
    divert: Divert,
    /,
) -> Launcher: ...
def specialize(
    launcher: Launcher, args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> Arguments: ...
def find_tensors(arguments: dict[str, Any], /) -> list[Leaf]: ...

# The address, device, element, shape, strides, itemsize, is_pinned, is_read_only and is_copy.
def read_dlpack(
    capsule: object, /
) -> tuple[int, int, str, list[int], list[int], int, bool, bool, bool] | None: ...
