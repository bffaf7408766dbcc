"""Every class that `accelerate` knows. A subclass stands before its base."""

from torch import nn

from . import boltz, esmfold2, openfold
from .adapter import Adapter
from .parts import Attention, Block, PairBias, Transition, TriMul

_TRIANGLES = ("tri_mul_out", "tri_mul_in", "tri_att_start", "tri_att_end")
_BOLTZ_BLOCK = Block((*_TRIANGLES, "transition_z"))
_BOLTZ_TRIMUL = TriMul(("norm_in", "norm_out"), ("p_in", "g_in"), "p_out", "g_out", lambda _: True)
_OPENFOLD_BLOCK = Block((*_TRIANGLES, "pair_transition"))
_OPENFOLD_TRIMUL = TriMul(
    ("layer_norm_in", "layer_norm_out"),
    ("linear_a_p", "linear_b_p", "linear_a_g", "linear_b_g"),
    "linear_z",
    "linear_g",
    lambda module: module._outgoing,
)

# fmt: off
ESMFOLD2_TRIMUL = Adapter(
    None, "EsmFold2TriangleMultiplicativeUpdate",
    TriMul(("norm_start", "norm_mix"), ("proj_bundle",), "proj_emit", "proj_gate",
           lambda module: module.flow == "outgoing"),
    esmfold2.trimul, hub_layer="ESMFold2TriangleMultiplication",
)
_BOLTZ_PAIR_BIAS = Adapter("torch", "Sequential", PairBias("0", "1"), boltz.pair_bias)

ADAPTERS = (
    ESMFOLD2_TRIMUL,
    Adapter(None, "EsmFold2Transition",
            Transition("norm", ("mlp.gate_up_proj",), "mlp.down_proj"), esmfold2.transition),
    Adapter(None, "EsmFold2PairUpdateLayer",
            Block(("tri_mul_out", "tri_mul_in", "pair_transition")), esmfold2.block),

    Adapter("boltz", "TriangleMultiplicationOutgoing", _BOLTZ_TRIMUL, boltz.update),
    Adapter("boltz", "TriangleMultiplicationIncoming",
            _BOLTZ_TRIMUL._replace(is_outgoing=lambda _: False), boltz.update),
    Adapter("boltz", "TriangleAttention", Attention("linear"), boltz.update),
    Adapter("boltz", "Transition", Transition("norm", ("fc1", "fc2"), "fc3"), boltz.update),
    _BOLTZ_PAIR_BIAS,
    Adapter("boltz", "PairformerLayer", _BOLTZ_BLOCK, boltz.block),
    Adapter("boltz", "PairformerNoSeqLayer", _BOLTZ_BLOCK, boltz.pair_block),

    Adapter("openfold3", "TriangleMultiplicativeUpdate", _OPENFOLD_TRIMUL, openfold.trimul),
    Adapter("openfold3", "FusedTriangleMultiplicativeUpdate",
            _OPENFOLD_TRIMUL._replace(inputs=("linear_ab_p", "linear_ab_g")), openfold.trimul),
    Adapter("openfold3", "TriangleAttention", Attention("linear_z"), openfold.attention),
    Adapter("openfold3", "SwiGLUTransition",
            Transition("layer_norm", ("swiglu.linear_a", "swiglu.linear_b"), "linear_out"),
            openfold.openfold3_transition),
    Adapter("openfold3", "AttentionPairBias", PairBias("layer_norm_z", "linear_z"),
            openfold.openfold3_pair_bias, "_prep_bias"),
    Adapter("openfold3", "TemplatePairBlock", _OPENFOLD_BLOCK,
            openfold.openfold3_template, "_forward_single_template"),
    Adapter("openfold3", "PairBlock", _OPENFOLD_BLOCK, openfold.openfold3_block),

    Adapter("protenix", "TriangleMultiplicativeUpdate", _OPENFOLD_TRIMUL, openfold.trimul),
    Adapter("protenix", "TriangleAttention", Attention("linear"), openfold.attention),
    Adapter("protenix", "Transition",
            Transition("layernorm1", ("linear_no_bias_a", "linear_no_bias_b"), "linear_no_bias"),
            openfold.protenix_transition),
    Adapter("protenix", "AttentionPairBias", PairBias("layernorm_z", "linear_nobias_z"),
            openfold.protenix_pair_bias, "standard_multihead_attention"),
    Adapter("protenix", "PairformerBlock", _OPENFOLD_BLOCK, openfold.protenix_block),
)
# fmt: on


def adapter_of_class(kind: type) -> Adapter | None:
    names = {base.__name__ for base in kind.__mro__}
    matches = (each for each in ADAPTERS if each.class_name in names and each.stock_class(kind))
    return next(matches, None)


def adapter_of(module: nn.Module) -> Adapter | None:
    adapter = adapter_of_class(type(module))
    return None if adapter is _BOLTZ_PAIR_BIAS and not boltz.is_pair_bias(module) else adapter
