"""What `triton.testing` has beyond `tegula.testing`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..testing import _summary


def summarize(times: list[float], quantiles: Sequence[float] | None, return_mode: str) -> Any:
    """Gives what `do_bench` would for these times. Helion's tuner takes its own."""
    return _summary(quantiles, return_mode)(times)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Compares tensors, arrays or numbers. A tolerance may be a function of the dtype."""
    import torch

    got, want = (torch.as_tensor(each).detach().cpu() for each in (x, y))
    absolute, relative = (
        default if given is None else given(got.dtype) if callable(given) else given
        for given, default in ((atol, 1e-2), (rtol, 0.0))
    )
    wide = torch.complex128 if got.is_complex() else torch.float64
    torch.testing.assert_close(
        *torch.broadcast_tensors(got.to(wide), want.to(wide)),  # type: ignore[no-untyped-call]
        atol=absolute,
        rtol=relative,
        equal_nan=True,
        msg=lambda text: f"{err_msg} {text}".strip(),
    )
