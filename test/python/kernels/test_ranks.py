"""TriMul with `group` and DTensors, on Gloo ranks that talk over the loopback interface.

Three processes serve all tests, and run the same function of this file together.
"""

import datetime
import multiprocessing
import os
import traceback
import types

import pytest
import torch
from torch import distributed

import tegula
from tegula_kernels import (
    PairBias,
    Transition,
    TriangleAttention,
    TriangleMultiplicativeUpdate,
    triangle_attention,
    triangle_multiplicative_update,
)
from tegula_kernels._trimul.arguments import checked_call
from tegula_kernels._trimul.bands import Bands
from tegula_kernels._trimul.operands import TENSOR_NAMES
from tegula_kernels._trimul.reference import random_parameters
from tegula_kernels._trimul.update import update

pytestmark = pytest.mark.usefixtures("default_checks")

WORLD = 3
BANDED = ("x", "mask", "residual")
DIRECTIONS = ["outgoing", "incoming"]
SUMS = {"rtol": 1e-5, "atol": 1e-4}  # Sums over the rows differ in their order.
TIMEOUT = datetime.timedelta(seconds=240)


def serve(rank, store, connection):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch._C._set_deterministic_algorithms(True, warn_only=True)  # Fills fresh tensors with NaN.
    distributed.init_process_group("gloo", store, TIMEOUT, WORLD, rank)
    groups = {3: distributed.group.WORLD, 2: distributed.new_group([1, 2])}
    for function, size, arguments in iter(connection.recv, None):
        try:
            if rank >= WORLD - size:
                torch.manual_seed(0)
                function(groups[size], *arguments)
            connection.send(None)
        except BaseException:
            connection.send(traceback.format_exc())
    distributed.destroy_process_group()


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    """Calls `function(group, *arguments)` on all three ranks, or on a subgroup of the last two."""
    context = multiprocessing.get_context("forkserver")  # So that the ranks share their imports.
    context.set_forkserver_preload(
        ["pytest", "tegula_kernels", "torch._dynamo", "torch.distributed.tensor"]
    )
    store = (tmp_path_factory.mktemp("ranks") / "store").as_uri()
    connections, theirs = zip(*(context.Pipe() for _ in range(WORLD)), strict=True)
    processes = [
        context.Process(target=serve, args=(rank, store, connection), daemon=True)
        for rank, connection in enumerate(theirs)
    ]
    for process, connection in zip(processes, theirs, strict=True):
        process.start()
        connection.close()

    def call(size, function, *arguments):
        for connection in connections:
            connection.send((function, size, arguments))
        replies = [
            connection.recv() if connection.poll(TIMEOUT.seconds) else "hangs"
            for connection in connections
        ]
        assert not any(replies), "\n".join(filter(None, replies))

    yield call
    for process, connection in zip(processes, connections, strict=True):
        if process.is_alive():
            connection.send(None)
    for process in processes:
        process.join(10)
        process.kill()


def draw(length, batch=2, c=16, h=8, dtype=torch.float32, device="cpu"):
    inputs = random_parameters(c, h, dtype, device, biases=True)
    shape = (batch, length, length, c)
    inputs["x"], inputs["residual"] = torch.randn(2, *shape).to(device, dtype)
    inputs["mask"] = torch.rand(shape[:-1]).to(device, dtype)
    inputs["drop_mask"] = torch.rand(batch, 1, length, c).to(device, dtype)
    return inputs


def step(inputs, d_out, **options):
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in inputs.items()}
    out = triangle_multiplicative_update(**leaves, **options)
    gradients = torch.autograd.grad(out, list(leaves.values()), d_out)
    return {"out": out.detach(), **dict(zip(leaves, gradients, strict=True))}


def alone(group, function, *arguments, **keywords):
    """Returns what one process computes. Only the first rank runs it, and tells the others."""
    outcome = [None]
    if distributed.get_rank(group) == 0:
        try:
            outcome = [(function(*arguments, **keywords), None)]
        except Exception:
            outcome = [(None, traceback.format_exc())]
    distributed.broadcast_object_list(outcome, group=group, group_src=0)
    result, failure = outcome[0]
    assert not failure, failure
    return result


def bands_of(tensors, rows, group):
    rank = distributed.get_rank(group)
    return {
        name: tensor.split(rows, dim=1)[rank] if name in (*BANDED, "out") else tensor
        for name, tensor in tensors.items()
    }


def assert_matches(ours, want, tolerance=1e-5):
    """What belongs to a position is the same to the bit. Sums over rows differ in their order."""
    for name, tensor in want.items():
        if name in (*BANDED, "out"):
            assert torch.equal(ours[name], tensor), name
        else:
            assert (ours[name] - tensor).norm() <= tolerance * tensor.norm(), name


def compare_with_one_process(group, rows, direction, sizes):
    inputs = draw(sum(rows), **sizes)
    d_out = torch.randn_like(inputs["x"])
    want = bands_of(alone(group, step, inputs, d_out, direction=direction), rows, group)
    inputs = bands_of(inputs | {"out": d_out}, rows, group)
    d_out = inputs.pop("out")
    assert_matches(step(inputs, d_out, direction=direction, group=group), want)
    out = triangle_multiplicative_update(**inputs, direction=direction, group=group)
    assert torch.equal(out, want["out"])


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("rows", [(4, 1), (1, 3, 2), (2, 0, 1)], ids=str)
def test_bands_match_one_process_and_weight_gradients_are_summed(on_ranks, rows, direction):
    on_ranks(len(rows), compare_with_one_process, rows, direction, {})


def compare_broadcast_masks(group, rows):
    inputs = draw(sum(rows))
    inputs["drop_mask"] = torch.rand(2, sum(rows), 1, 1)
    d_out = torch.randn_like(inputs["x"])
    want = bands_of(alone(group, step, inputs, d_out), rows, group)
    inputs = bands_of(inputs | {"out": d_out}, rows, group)
    d_out = inputs.pop("out")
    assert_matches(step(inputs, d_out, group=group), want)


def test_a_drop_mask_of_rows_is_passed_whole(on_ranks):
    on_ranks(3, compare_broadcast_masks, (1, 0, 3))


def test_several_channels_in_a_round(on_ranks):
    on_ranks(2, compare_with_one_process, (1, 1), "incoming", {"batch": 1, "h": 24})


def compare_fused_backward(group, rows):
    """Its kernels take masks that need no gradient."""
    inputs = draw(sum(rows), batch=1, c=64, h=128, dtype=torch.bfloat16)
    masks = {name: inputs.pop(name) for name in ("mask", "drop_mask")}
    d_out = torch.randn_like(inputs["x"])
    want = bands_of(alone(group, step, inputs, d_out, **masks), rows, group)
    inputs, masks = (bands_of(each, rows, group) for each in (inputs | {"out": d_out}, masks))
    d_out = inputs.pop("out")
    # Each rank rounds its part of a sum to bf16.
    assert_matches(step(inputs, d_out, **masks, group=group), want, tolerance=2**-7)


@pytest.mark.slow
def test_the_fused_backward(on_ranks):
    on_ranks(2, compare_fused_backward, (1, 1))


def test_an_empty_batch(on_ranks):
    on_ranks(3, compare_with_one_process, (1, 2, 1), "outgoing", {"batch": 0})


def compare_under_autocast_and_compile(group):
    inputs = draw(5)
    with torch.autocast("cpu", torch.bfloat16):
        want = alone(group, triangle_multiplicative_update, **inputs)
        compiled = torch.compile(triangle_multiplicative_update, backend="eager")
        out = compiled(**bands_of(inputs, (2, 3), group), group=group)
    assert torch.equal(out, bands_of({"out": want}, (2, 3), group)["out"])


def test_bf16_planes_in_a_compiled_function(on_ranks):
    on_ranks(2, compare_under_autocast_and_compile)


def compare_dtensors(group):
    from torch.distributed.tensor import DeviceMesh, Replicate, Shard, distribute_tensor

    mesh = DeviceMesh.from_group(group, "cpu")
    inputs = draw(4)  # The bands have 2, 2 and 0 rows.
    d_out = torch.randn_like(inputs["x"])
    spread = inputs | {
        name: distribute_tensor(inputs[name], mesh, [placement])
        for name, placement in [
            ("x", Shard(1)),
            ("residual", Shard(1)),
            ("mask", Replicate()),
            ("p_in_weight", Replicate()),
            ("g_in_weight", Shard(0)),
        ]
    }
    ours = step(spread, distribute_tensor(d_out, mesh, [Shard(1)]), direction="incoming")
    assert ours["out"].placements == (Shard(1),)
    whole = {name: t.full_tensor() if hasattr(t, "placements") else t for name, t in ours.items()}
    assert_matches(whole, alone(group, step, inputs, d_out, direction="incoming"))
    with pytest.raises(ValueError, match="x must be sharded on its rows"):
        triangle_multiplicative_update(**spread | {"x": spread["x"].redistribute(mesh, [Shard(2)])})


def test_dtensors(on_ranks):
    on_ranks(3, compare_dtensors)


def compare_blocks(group, rows):
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

    rank, mesh = distributed.get_rank(group), DeviceMesh.from_group(group, "cpu")
    z, transition, bias = torch.randn(2, 4, 4, 16), Transition(16, 24), PairBias(16, 3)
    updates = [TriangleMultiplicativeUpdate(16, 8, direction) for direction in DIRECTIONS]
    updates += [TriangleAttention(16, 2, 8, node) for node in ("starting", "ending")] + [transition]
    parameters = list(torch.nn.ModuleList([*updates, bias]).parameters())

    def results(z, **options):
        z = pair = z.detach().requires_grad_()
        for layer in updates:
            pair = layer(pair, residual=pair, **options)
        out = bias(pair, **options)
        return out.detach(), *torch.autograd.grad(out, [z, *parameters], out.detach())

    out, d_z, *d_parameters = alone(group, results, z)
    want = out.split(rows, 2)[rank], d_z.split(rows, 1)[rank], *d_parameters
    torch.testing.assert_close(results(z.split(rows, 1)[rank], group=group), want, **SUMS)
    spread, d_spread, *ours = results(distribute_tensor(z, mesh, [Shard(1)]))
    assert spread.placements == (Shard(2),)
    ours = spread.full_tensor(), d_spread.full_tensor(), *ours
    torch.testing.assert_close(ours, (out, d_z, *d_parameters), **SUMS)

    with pytest.raises(ValueError, match="disagree on the shape of gate_weight"):
        (Transition(16, 8) if rank == 1 else transition)(z, group=group)
    with pytest.raises(ValueError, match="out cannot be used with a group"):
        transition(z, out=z if rank == 1 else None, group=group)


@pytest.mark.parametrize("rows", [(3, 1), (1, 0, 3)], ids=str)
def test_a_whole_block_and_the_pair_bias(on_ranks, rows):
    on_ranks(len(rows), compare_blocks, rows)


class WithoutGradient(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, d_out: None)


def compare_without_a_gradient(group):
    rank, z = distributed.get_rank(group), torch.randn(2, 4, 4, 16)
    band = z.split((3, 1), 1)[rank]
    for layer in Transition(16, 24), PairBias(16, 3), TriangleAttention(16, 2, 8, "starting"):
        outs = layer(band, group=group), layer(band, group=group)
        if rank == 1:
            outs = WithoutGradient.apply(outs[0]), 0 * outs[1]
        ours, want = (torch.autograd.grad(out.sum(), [*layer.parameters()]) for out in outs)
        torch.testing.assert_close(ours, want, rtol=0, atol=0)


def test_a_rank_whose_result_gets_no_gradient_still_joins_the_sums(on_ranks):
    on_ranks(2, compare_without_a_gradient)


def compare_attention_updates(group, rows):
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

    rank, mesh = distributed.get_rank(group), DeviceMesh.from_group(group, "cpu")
    layer = TriangleAttention(16, 1, 8)
    z, mask, drop_mask = torch.randn(2, 4, 4, 16), torch.rand(2, 4, 4) > 0.2, torch.rand(4, 4, 1)

    def results(z, mask, **options):
        z, drop = z.detach().requires_grad_(), drop_mask.detach().requires_grad_()
        out = layer(z, mask, residual=z, drop_mask=drop, **options)
        return out.detach(), *torch.autograd.grad(out, [z, drop, *layer.parameters()], out.detach())

    def band(tensor):
        return tensor.split(rows, 1)[rank]

    for layer.node, layer.transpose_bias in ("starting", False), ("ending", True):
        out, d_z, *sums = alone(group, results, z, mask)
        ours = results(band(z), band(mask), group=group)
        assert torch.equal(ours[0], band(out))
        torch.testing.assert_close(ours[1:], (band(d_z), *sums), **SUMS)
    spread, d_spread, *ours = results(*(distribute_tensor(t, mesh, [Shard(1)]) for t in (z, mask)))
    ours = spread.full_tensor(), d_spread.full_tensor(), *ours
    torch.testing.assert_close(ours, (out, d_z, *sums), **SUMS)

    with pytest.raises(ValueError, match="disagree on whether there is a mask"):
        layer(band(z), None if rank == 1 else band(mask), group=group)
    with pytest.raises(ValueError, match="must have L = 4 rows in all"):
        layer(z, group=group)
    with pytest.raises(ValueError, match="workspace_bytes cannot be used with a group"):
        layer(band(z), workspace_bytes=1 if rank == 1 else None, group=group)


def compare_attention(group, rows):
    from torch.distributed.tensor import DeviceMesh, Shard, distribute_tensor

    rank, mesh = distributed.get_rank(group), DeviceMesh.from_group(group, "cpu")
    heads, bias, mask = torch.randn(2, 4, 2, 5, 8), torch.randn(2, 5, 5), torch.rand(2, 4, 1, 1, 5)

    def results(heads, mask, **options):
        heads, leaf = heads.detach().requires_grad_(), bias.detach().requires_grad_()
        out = triangle_attention(heads, heads, heads, leaf, mask > 0.2, **options)
        return out.detach(), *torch.autograd.grad(out, [heads, leaf], out.detach())

    *banded, d_bias = whole = alone(group, results, heads, mask)
    ours = results(*(t.split(rows, 1)[rank] for t in (heads, mask)), group=group)
    torch.testing.assert_close(ours, (*(t.split(rows, 1)[rank] for t in banded), d_bias), **SUMS)
    *spread, ours = results(*(distribute_tensor(t, mesh, [Shard(1)]) for t in (heads, mask)))
    torch.testing.assert_close((*(t.full_tensor() for t in spread), ours), whole, **SUMS)


@pytest.mark.parametrize("compare", [compare_attention_updates, compare_attention])
@pytest.mark.parametrize("rows", [(3, 1), (1, 0, 3)], ids=str)
def test_triangle_attention(on_ranks, compare, rows):
    on_ranks(len(rows), compare, rows)


def disagree(group):
    inputs = bands_of(draw(3), (1, 1, 1), group)
    x, weight = inputs["x"], inputs["p_out_weight"]
    for changes, message in [
        ({"direction": "incoming"}, "disagree on direction.*rank 1 has 'incoming'"),
        ({"direction": "sideways"}, "direction must be"),
        ({"x": None}, "x must be a tensor"),
        ({"mask": x}, "mask must have shape"),
        (bands_of(draw(4), (1, 1, 2), group), "disagree on L"),
        (bands_of(draw(3, batch=1), (1, 1, 1), group), "disagree on the batch shape"),
        (bands_of(draw(3, h=16), (1, 1, 1), group), "disagree on h"),
        (bands_of(draw(3, dtype=torch.float16), (1, 1, 1), group), "disagree on dtype"),
        (bands_of(draw(3), (1, 2, 0), group), r"L = 3 rows in all, but have \[1, 2, 1\]"),
        ({"drop_mask": None}, "disagree on which parameters are given"),
        ({"p_out_weight": weight.clone().requires_grad_()}, "whether a gradient is needed"),
        ({"workspace_bytes": 2**30}, "workspace_bytes cannot be used"),
    ]:
        arguments = inputs | changes if distributed.get_rank(group) == 1 else inputs
        with pytest.raises((TypeError, ValueError), match=message):
            triangle_multiplicative_update(**arguments, group=group)
    compare_with_one_process(group, (1, 1, 1), "outgoing", {})


def test_ranks_that_disagree_all_raise_and_can_go_on(on_ranks):
    on_ranks(3, disagree)


def disagree_on_dtensors(group, mesh_shape):
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

    mesh = init_device_mesh("cpu", mesh_shape)

    def spread(tensor, placement):
        placements = [placement if size > 1 else Replicate() for size in mesh_shape]
        return distribute_tensor(tensor, mesh, placements, src_data_rank=None)

    whole = draw(3)
    x, mask, weight = whole["x"], whole["mask"], whole["g_in_weight"]
    sharded = [("x", 1), ("residual", 1), ("mask", 2), ("g_in_weight", 0)]
    inputs = whole | {name: spread(whole[name], Shard(dim)) for name, dim in sharded}
    cases = [
        ({"x": spread(x, Shard(2))}, "x must be sharded on its rows"),
        ({"x": spread(x, Replicate())}, "x must be sharded on its rows"),
        ({"x": spread(draw(6)["x"], Shard(1))}, r"disagree on x.*\[2, 6, 6, 16\]"),
        ({"mask": spread(mask, Shard(1))}, "disagree on mask"),
        ({"mask": spread(mask.bool(), Shard(2))}, "disagree on mask.*bool"),
        ({"mask": spread(mask, Shard(2)).requires_grad_()}, "disagree on mask.*gradient"),
        ({"g_in_weight": weight}, "disagree on g_in_weight.*no DTensor"),
        ({"group": "world"}, "group must be None"),
        ({"direction": "incoming"}, "disagree on direction"),
    ]
    if mesh.ndim == 1:
        plain = bands_of(whole, (1, 1, 1), group) | {"group": mesh.get_group()}
        cases.append((plain, "disagree on whether x is a DTensor"))
    for changes, message in cases:
        with pytest.raises(ValueError, match=message):
            triangle_multiplicative_update(**inputs | changes if mesh.get_rank() == 1 else inputs)
    out = triangle_multiplicative_update(**inputs)
    assert torch.equal(out.full_tensor(), alone(group, triangle_multiplicative_update, **whole))


@pytest.mark.parametrize("mesh_shape", [(3,), (1, 3), (3, 1)], ids=str)
def test_ranks_that_disagree_on_dtensors_all_raise_and_can_go_on(on_ranks, mesh_shape):
    on_ranks(3, disagree_on_dtensors, mesh_shape)


@pytest.mark.parametrize("ranks", [2, 8])
def test_a_ranks_memory_and_traffic_are_as_documented(monkeypatch, peak_bytes, ranks):
    """One rank runs alone, and neither launches nor sends anything."""
    length, c, sent = 256, 64, []

    def all_to_all(to, source, received_sizes, sent_sizes, group, async_op):
        sent.append(sum(sent_sizes[1:]) * source.itemsize)
        return types.SimpleNamespace(wait=lambda: None)

    monkeypatch.setattr(distributed, "all_to_all_single", all_to_all)
    monkeypatch.setattr(distributed, "get_rank", lambda group: 0)
    x = torch.zeros(1, length // ranks, length, c, dtype=torch.bfloat16)
    inputs = random_parameters(c, c, x.dtype, "cpu") | {"x": x}
    call = checked_call(
        [inputs.get(name) for name in TENSOR_NAMES], "outgoing", (1e-5, None), None, True
    )
    bands = Bands(None, [length // ranks] * ranks, c)
    with tegula.override_launches(lambda *launch: None):
        assert peak_bytes(lambda: update(*call, bands), "cpu") == 3.75 * x.nbytes
        assert sum(sent) == 3 * x.nbytes * (ranks - 1) / ranks
        x.requires_grad_()
        peak = peak_bytes(lambda: torch.autograd.grad(update(*call, bands), x, x), "cpu")
    # The weights' gradients are there already, and so are two fp32 terms for each weight.
    assert peak == 7.75 * x.nbytes + 6 * c * c * (2 + 2 * 4)
    assert sum(sent) == 9 * x.nbytes * (ranks - 1) / ranks


def test_a_group_must_be_one():
    with pytest.raises(TypeError, match="group must be a process group"):
        triangle_multiplicative_update(**draw(2), group=distributed.GroupMember.NON_GROUP_MEMBER)


@pytest.mark.gpu
def test_nccl_with_one_rank(monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        sizes = {"c": 128, "h": 128, "dtype": torch.bfloat16, "device": "cuda"}
        for direction in DIRECTIONS:
            compare_with_one_process(distributed.group.WORLD, (150,), direction, sizes)
    finally:
        distributed.destroy_process_group()
