"""Parts of common models, for the kernels that Inductor writes for them."""

import torch
from torch.nn import functional

from benchmarks.corpus.inputs import BF16, FP32, rand, randint, randn, train
from benchmarks.corpus.workloads.inductor import model


@model
def convolutions():
    """A residual block with batch norms, pooling, and a squeeze and excitation."""

    def forward(x, first, second, squeeze, gain, bias):
        def layer(x, weight):
            x = functional.conv2d(x, weight, padding=1)
            return functional.batch_norm(x, None, None, gain, bias, training=True)

        x = functional.max_pool2d(layer(x, first).relu(), 3, 2, 1)
        x = (x + layer(x, second)).relu()
        x = x * functional.conv2d(x.mean((2, 3), keepdim=True), squeeze).sigmoid()
        return functional.hardswish(x).mean((2, 3))

    shapes = (96, 16, 3, 3), (96, 96, 3, 3), (96, 96, 1, 1)
    weights = (randn(*shape, scale=0.05) for shape in shapes)
    return train(torch.compile(forward), randn(64, 16, 56, 56), *weights, *randn(2, 96))


@model
def upsampling():
    """A step of a U-Net's decoder."""

    def forward(x, skipped, gain, bias):
        x = functional.silu(functional.group_norm(x, 32, gain, bias))
        x = torch.cat([functional.interpolate(x, scale_factor=2.0), skipped], 1)
        resized = functional.interpolate(x.detach(), size=(96, 96), mode="bilinear")
        padded = functional.pad(x, (1, 1, 1, 1), "reflect")
        return functional.avg_pool2d(padded, 2), resized * gain[0]

    return train(
        torch.compile(forward), randn(8, 320, 32, 32), randn(8, 320, 64, 64), *randn(2, 320)
    )


@model
def patches(batch=64, tokens=197, heads=12, width=768):
    """A vision transformer's attention, written out, at a length that is odd."""

    def forward(x, qkv, places, gain, bias):
        y = functional.layer_norm(x, (width,), gain, bias) @ qkv
        q, k, v = y.view(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
        y = (q @ k.mT / 8 + places).softmax(-1) @ v
        return functional.gelu(x + y.transpose(1, 2).flatten(2))

    return train(
        torch.compile(forward),
        randn(batch, tokens, width),
        randn(width, 3 * width, scale=0.02),
        randn(heads, tokens, tokens),
        *randn(2, width),
    )


@model
def windows(batch=64, side=56, width=96):
    """Shifted windows, and a norm over all of an image."""

    def forward(x, gain, bias):
        y = functional.layer_norm(x.permute(0, 2, 3, 1), (width,), gain, bias)
        y = y.roll((-3, -3), (1, 2)).view(batch, side // 7, 7, side // 7, 7, width)
        y = y.transpose(2, 3).reshape(batch, side, side, width)
        norms = torch.linalg.vector_norm(y, dim=(1, 2), keepdim=True)
        return x + (y * norms / norms.mean(-1, keepdim=True)).permute(0, 3, 1, 2)

    return train(torch.compile(forward), randn(batch, width, side, side), *randn(2, width))


@model
def serving():
    """Unpacking weights, a quantized product, routing, and a bag of embeddings."""

    @torch.compile
    def forward(packed, scales, weights, x, scores, table, ids):
        halves = torch.stack((packed & 15, packed >> 4), -1).view(4096, 32, 128)
        unpacked = (halves.to(BF16) - 8) * scales[..., None]
        ranked = scores.softmax(-1).sort(-1, descending=True)[0]
        return unpacked, (weights.to(BF16) * x).sum(1), ranked.cumsum(-1), table[ids].sum(1)

    arguments = (
        randint(0, 256, 4096, 2048, dtype=torch.uint8),
        rand(4096, 32, dtype=BF16),
        randint(-128, 128, 11008, 4096, dtype=torch.int8),
        randn(4096),
        randn(16384, 64, dtype=FP32),
        randn(1000, 64, dtype=FP32),
        randint(0, 1000, 8192, 20),
    )
    return lambda: forward(*arguments)
