"""LayerNorm: tiles of two dimensions, reductions, and widths that are no power of two."""

import torch

import tegula
import tegula.language as tl


@tegula.jit
def layer_norm(x, weight, bias, out, rows, eps, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    # A tile's extents are any positive integers, so the columns need no mask.
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.arange(0, WIDTH)
    # Tiles broadcast as NumPy's arrays do: this is a ROWS x WIDTH tile.
    offsets = row[:, None] * WIDTH + column[None, :]
    inside = row[:, None] < rows

    # Each row is read once and stays in registers. The statistics are computed in fp32.
    values = tl.load(x + offsets, mask=inside, other=0).to(tl.float32)
    centered = values - tl.sum(values, axis=1, keep_dims=True) / WIDTH
    variance = tl.sum(centered * centered, axis=1, keep_dims=True) / WIDTH
    unit = centered * tl.rsqrt(variance + eps)

    # A store converts to the type of its tensor.
    result = unit * tl.load(weight + column) + tl.load(bias + column)
    tl.store(out + offsets, result, mask=inside)


def main():
    device = "cuda" if tegula.is_available() else "cpu"
    torch.manual_seed(0)
    rows, width = 50, 384
    x = torch.randn(rows, width, dtype=torch.bfloat16, device=device)
    weight, bias = torch.randn(2, width, dtype=torch.bfloat16, device=device)
    out = torch.empty_like(x)

    # The grid may be a function of the arguments, which helps once ROWS is chosen by `autotune`.
    def grid(arguments):
        return (tegula.cdiv(rows, arguments["ROWS"]),)

    compiled = layer_norm[grid](x, weight, bias, out, rows, 1e-5, WIDTH=width, ROWS=8)
    expected = torch.nn.functional.layer_norm(x.float(), (width,), weight.float(), bias.float())
    torch.testing.assert_close(out, expected.bfloat16())
    print(compiled.explain())


if __name__ == "__main__":
    main()
