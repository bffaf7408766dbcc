"""The environment variables that the runtime reads."""

from __future__ import annotations

import os

from ._architectures import ARCHITECTURES, Architecture

DEFAULT_TARGET = "sm_90a"

_DEBUG_SWITCHES = ("TEGULA_DEBUG", "TRITON_DEBUG")

# Those that select a binary. The launcher watches them, as it does a kernel's globals.
WATCHED = ("TEGULA_TARGET", "TEGULA_CHECK", "TRITON_DEFAULT_FP_FUSION", *_DEBUG_SWITCHES)


def check_target(name: str, origin: str) -> str:
    """Returns the compiler's name for an architecture."""
    if name not in ARCHITECTURES:
        raise ValueError(f"{origin} is {name!r}: use one of {', '.join(ARCHITECTURES)}")
    return "sm_90a" if name == "sm_90" else name


def target() -> str | None:
    name = os.environ.get("TEGULA_TARGET")
    return check_target(name, "TEGULA_TARGET") if name else None


def get_architecture(name: str | None = None) -> Architecture:
    """Describes an architecture such as "sm_89", by default the one that is simulated."""
    return ARCHITECTURES[check_target(name or target() or DEFAULT_TARGET, "the architecture")]


def _is_on(name: str) -> bool:
    return os.environ.get(name, "").lower() not in ("", "0", "false", "off", "no")


def debug() -> bool:
    return any(map(_is_on, _DEBUG_SWITCHES))


def fuses_by_default() -> bool:
    return not os.environ.get("TRITON_DEFAULT_FP_FUSION") or _is_on("TRITON_DEFAULT_FP_FUSION")


def checks_bounds() -> bool:
    return _is_on("TEGULA_DEBUG")


def checks_nan() -> bool:
    """The library reads the other checks itself, and refuses unknown ones."""
    return "nan" in map(str.strip, os.environ.get("TEGULA_CHECK", "").split(","))


def chosen_program() -> tuple[int, ...] | None:
    """The one program that prints and stops at breakpoints in the simulator, if one is chosen."""
    text = os.environ.get("TEGULA_PROGRAM", "").strip()
    if not text:
        return None
    numbers = [number.strip() for number in text.strip("(),").split(",")]
    if len(numbers) > 3 or not all(map(str.isdecimal, numbers)):
        raise ValueError(f"TEGULA_PROGRAM is {text!r}: give a program's ids, such as 3 or 3,0,1")
    return (*map(int, numbers), 0, 0)[:3]


def dump_dir() -> str | None:
    return os.path.expanduser(os.environ.get("TEGULA_DUMP_DIR", "")) or None


def logs(topic: str) -> bool:
    """Whether TEGULA_LOG, a list with commas, names `topic`."""
    return topic in os.environ.get("TEGULA_LOG", "").replace(" ", "").split(",")
