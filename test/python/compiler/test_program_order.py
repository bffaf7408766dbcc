"""Accesses through one pointer argument keep program order, whichever threads make them."""

import numpy as np
from numpy_launch import launch

import tegula
import tegula.language as tl


@tegula.jit
def consume_count(count, a, b, out):
    trips = tl.load(count)
    tl.store(count, 0)
    i = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(trips, warp_specialize=True):
        total = tl.dot(tl.load(a + step * 4096 + i), tl.load(b + step * 4096 + i), total)
    tl.store(out + i, total)


def test_producers_do_not_read_a_trip_count_that_is_overwritten(device):
    count, ones = np.array([3], np.int32), np.ones((3, 64, 64), np.float16)
    out = np.zeros((64, 64), np.float32)
    compiled = launch(consume_count, device, (1,), count, ones, ones.copy(), out)
    assert (out == 3 * 64).all()
    assert count == 0
    assert "producer" not in compiled.explain()


@tegula.jit
def count_equals(keys, counts, out):
    i = tl.arange(0, 256)
    bins = counts + tl.load(keys + i)
    tl.store(bins, 0)
    tl.atomic_add(bins, 1, sem="relaxed")
    tl.store(out + i, tl.load(bins))


def test_atomics_on_repeated_addresses(device):
    keys = np.arange(256, dtype=np.int32) % 7
    counts, out = np.full(7, 100, np.int32), np.zeros(256, np.int32)
    launch(count_equals, device, (1,), keys, counts, out)
    assert (out == np.bincount(keys)[keys]).all()


@tegula.jit
def increment_selected(keys, values):
    selected = values + tl.load(keys + tl.arange(0, 256))
    tl.store(selected, tl.load(selected) + 1)


def test_update_of_repeated_addresses(device):
    values = np.arange(7, dtype=np.int32)
    launch(increment_selected, device, (1,), np.arange(256, dtype=np.int32) % 7, values)
    assert (values == np.arange(7) + 1).all()


@tegula.jit
def share_first_row(row, out, stride):
    i, j = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
    shared = row + i * stride + j
    tl.store(shared, i + j, mask=i == 15)
    tl.store(out + i * 32 + j, tl.load(shared))


def test_masked_store_to_repeated_addresses(device):
    row, out = np.zeros(32, np.int32), np.zeros((16, 32), np.int32)
    launch(share_first_row, device, (1,), row, out, 0)
    assert (out == 15 + np.arange(32)).all()
