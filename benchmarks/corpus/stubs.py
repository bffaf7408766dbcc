"""Lets single files of large packages import: each of their absent modules becomes a stub."""

import ast
import contextlib
import enum
import importlib.abc
import importlib.machinery
import math
import sys
import tempfile
import types
from pathlib import Path
from types import SimpleNamespace

import torch

from .inputs import place

STUBBED = {
    "vllm",
    "sglang",
    "torchao",
    "unsloth",
    "unsloth_zoo",
    "transformers",
    "platformdirs",
    "pytest",
    "tabulate",
}


class Nothing:
    """False, as are its attributes and results, so every option is off and no vendor matches."""

    def __getattr__(self, name):
        if name.startswith("__") or name == "cache_key":  # Triton asks its constants for that.
            raise AttributeError(name)
        return self

    def __call__(self, *args, **kwargs):
        return self

    __or__ = __ror__ = __call__

    def __bool__(self):
        return False

    def __mro_entries__(self, bases):
        return (object,)


class Partly(SimpleNamespace, Nothing):
    """Has the given attributes, and is `Nothing` in all else."""


def known_names(triton):
    """What the stubs must really answer, for an H100."""
    from packaging.version import Version

    def warps(n):
        block = triton.next_power_of_2(n)
        return block, 32 if block >= 32768 else 16 if block >= 8192 else 8 if block >= 2048 else 4

    tl = triton.language
    platform = Partly(
        is_cuda=lambda: True,
        is_arch_support_pdl=lambda: False,
        fp8_dtype=lambda: torch.float8_e4m3fn,
        get_device_capability=lambda: (9, 0),
        has_device_capability=lambda c: c <= 90,
        is_device_capability=lambda c: c == 90,
        is_device_capability_family=lambda c: c == 90,
    )
    arch = Partly(
        is_sm=lambda major, minor=0: (major, minor) == (9, 0),
        is_sm_at_least=lambda major, minor=0: major <= 9,
        num_sms=132,
        props=Partly(major=9),
    )
    modes = "NONE FP8_PER_TENSOR INT8_PER_TOKEN_HEAD FP8_PER_TOKEN_HEAD INT4_PER_TOKEN_HEAD"
    return {
        "triton": triton,
        "tl": tl,
        "next_power_of_2": triton.next_power_of_2,
        "Version": lambda v: Version(v.split("+")[0]),
        # vLLM
        "current_platform": platform,
        "KVQuantMode": enum.IntEnum("KVQuantMode", modes, start=0),
        "FP8_DTYPE": torch.float8_e4m3fn,
        "get_fp8_min_max": lambda: (-448.0, 448.0),
        "VLLM_TUNED_CONFIG_FOLDER": None,
        "VLLM_LORA_ENABLE_DUAL_STREAM": False,
        "enable_swap_ab": lambda m, n: m < 64 <= n,
        "resolve_moe_use_td": lambda: False,
        "use_tensor_descriptor": lambda _: False,
        "is_quantized_kv_cache": lambda _: False,
        "on_gfx115x": lambda: False,
        "is_deep_gemm_e8m0_used": lambda: False,
        "async_tensor_h2d": lambda data, dtype, device: torch.tensor(
            data, dtype=dtype, device=device
        ),
        "get_max_shared_memory_bytes": lambda: 227 << 10,
        "num_compute_units": lambda _: 132,
        "PAD_SLOT_ID": -1,
        "NULL_BLOCK_ID": 0,
        "RCP_LN2": 1 / math.log(2),
        # SGLang
        "current_arch": lambda: arch,
        "is_cuda": lambda: True,
        "is_hip": lambda: False,
        "is_xpu": lambda: False,
        "is_dp_attention_enabled": lambda: False,
        "is_arch_support_pdl": lambda: False,
        "get_device_core_count": lambda _: 132,
        # torchao, Unsloth and trifast
        "e4m3_dtype": torch.float8_e4m3fn,
        "calculate_settings": warps,
        "MAX_FUSED_SIZE": 65536,
        "long_indexing": lambda *a, **k: False,
        "DEVICE_COUNT": 1,
        "norm_num_warps": lambda table, n, default, device: table.get(((9, 0), n), default),
        "triton_cast": tl.cast,
        "triton_tanh": importlib.import_module(f"{triton.__name__}.language.extra.libdevice").tanh,
        "torch_gpu_device": lambda _: contextlib.nullcontext(),
        "user_config_dir": lambda **_: tempfile.mkdtemp(dir=place.work),
    }


class Stubs(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, names):
        self.names = names

    def find_spec(self, name, path, target=None):
        folder = place.sources.joinpath(*name.split("."))
        if name.split(".")[0] not in STUBBED or folder.with_suffix(".py").exists():
            return None
        spec = importlib.machinery.ModuleSpec(name, self, is_package=True)
        spec.submodule_search_locations.append(str(folder))
        return spec

    def exec_module(self, module):
        def lookup(name):
            if name.startswith("__") or Path(module.__path__[0], name + ".py").exists():
                raise AttributeError(name)
            if module.__name__ == "vllm":  # `from vllm import envs`
                return importlib.import_module("vllm." + name)
            return self.names.get(name, Nothing())

        module.__getattr__ = lookup


def install(triton: types.ModuleType) -> None:
    sys.path.insert(0, str(place.sources))
    sys.modules["peft"] = None  # Liger would import it, which takes seconds.
    sys.meta_path.insert(0, Stubs(known_names(triton)))


def load_script(path, last=None, skip=()):
    """Runs a script up to the definition `last`, but for statements with a word of `skip`."""
    tree, body = ast.parse(path.read_text()), []
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) or not any(word in ast.unparse(node) for word in skip):
            body.append(node)
        if last and getattr(node, "name", None) == last:
            break
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__ = str(path)
    exec(compile(ast.Module(body, []), str(path), "exec"), vars(module))
    return module
