"""Times LayerNorm in bf16 on one GPU, against a copy of the bytes that it must move.

The forward moves the tensor twice and the backward three times. To sweep, give variants of
`_layer_norm_kernels.tiling` such as `ROWS=32,num_warps=8`.
"""

import argparse
from unittest import mock

import torch
from measure import device_ms, parse_shapes

from tegula_kernels import _layer_norm_kernels as kernels


def parse_variant(text: str) -> dict[str, int]:
    return {key: int(value) for key, value in (entry.split("=") for entry in text.split(","))}


def report(rows: int, width: int, variants: list[dict[str, int]]) -> None:
    x, d_out = torch.randn(2, rows, width, device="cuda", dtype=torch.bfloat16)
    weight, bias = torch.randn(2, width, device="cuda", dtype=torch.bfloat16)
    copy = torch.empty_like(x)
    copy_ms = device_ms(lambda: copy.copy_(x))

    def show(name: str, forward_ms: float, backward_ms: float) -> None:
        print(
            f"  forward {forward_ms:.3f} ms, {forward_ms / copy_ms:.2f}x | "
            f"backward {backward_ms:.3f} ms, {backward_ms / (1.5 * copy_ms):.2f}x | {name}",
            flush=True,
        )

    print(f"{rows} x {width}: copy {copy_ms:.3f} ms")
    norm, norm_backward = torch.native_layer_norm, torch.ops.aten.native_layer_norm_backward
    _, mean, rstd = norm(x, [width], weight, bias, 1e-5)
    show(
        "torch",
        device_ms(lambda: norm(x, [width], weight, bias, 1e-5)),
        device_ms(lambda: norm_backward(d_out, x, [width], mean, rstd, weight, bias, [True] * 3)),
    )
    default = kernels.tiling
    for entries in [{}, *variants]:
        with mock.patch.object(kernels, "tiling", lambda *key, e=entries: default(*key) | e):
            show(
                f"tegula {entries or ''}",
                device_ms(lambda: kernels.forward(x, width, weight, bias, 1e-5, x.dtype)),
                device_ms(lambda: kernels.backward(d_out, x, width, weight, bias, 1e-5)),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", type=parse_variant)
    parser.add_argument(
        "--shapes",
        type=parse_shapes,
        default="1048576x128,524288x384,32768x4096",
        help="ROWSxWIDTH",
    )
    args = parser.parse_args()
    print(torch.cuda.get_device_name())
    for rows, width in args.shapes:
        report(rows, width, args.variants)


if __name__ == "__main__":
    main()
