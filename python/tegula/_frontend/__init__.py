"""The front end: translates a jit function to tile IR, as MLIR text.

`tegula.language` builds the public language on it, and `tegula.runtime` uses the names below.
"""

from ._aggregates import aggregate
from ._annotations import NO_DEFAULT, Parameter
from ._arguments import Aggregate, Argument, Constant, Descriptor, Options, Scalar
from ._constexpr import constexpr, constexpr_function, same_constant, unwrap
from ._foreign import adopt
from ._kernel import Translation, translate
from ._probes import Probe, Simulation
from ._reads import MISSING, Reads
from ._source import JitCallable, KernelSource
from ._spelling import did_you_mean, suggests_keywords
from ._types import dtype, dtype_from_signature, pointer_type

__all__ = [
    "MISSING",
    "NO_DEFAULT",
    "Aggregate",
    "Argument",
    "Constant",
    "Descriptor",
    "JitCallable",
    "KernelSource",
    "Options",
    "Parameter",
    "Probe",
    "Reads",
    "Scalar",
    "Simulation",
    "Translation",
    "adopt",
    "aggregate",
    "constexpr",
    "constexpr_function",
    "did_you_mean",
    "dtype",
    "dtype_from_signature",
    "pointer_type",
    "same_constant",
    "suggests_keywords",
    "translate",
    "unwrap",
]
