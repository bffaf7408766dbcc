"""Hands the native launcher the Python functions for its rare cases."""

from .. import _core, _frontend
from . import _arguments, _placement, _tensors


def install() -> None:
    _core.set_services(
        classify=_arguments.classify,
        read_tensor=_tensors.read_tensor,
        read_number=_arguments.read_number,
        narrow_float=_arguments.narrow_float,
        refuse_keyword=_arguments.refuse_keyword,
        place=_placement.place,
        join_streams=_placement.join_streams,
        leaf=_arguments.Leaf,
        node=_arguments.Node,
        arguments=_arguments.Arguments,
        missing=_frontend.MISSING,
    )
