"""What `kernel[grid]` is to editors and type checkers."""

from __future__ import annotations

from typing import Any, ParamSpec, Protocol, overload

from ._compiled import CompiledKernel

_P = ParamSpec("_P")


class Launch(Protocol[_P]):
    """Takes the kernel's own parameters.

    Python's types cannot add keywords to a signature, so a launch that has options matches one of
    the later forms, which leave its arguments unchecked.
    """

    @overload
    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, num_warps: int | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, num_stages: int | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, num_ctas: int | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, maxnreg: int | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, debug: bool | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, check_bounds: bool, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, enable_fp_fusion: bool, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, launch_pdl: bool, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, multicast: bool | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(self, /, *args: Any, persistent: bool | None, **kwargs: Any) -> CompiledKernel: ...
    @overload
    def __call__(
        self, /, *args: Any, launch_cooperative_grid: bool, **kwargs: Any
    ) -> CompiledKernel: ...
