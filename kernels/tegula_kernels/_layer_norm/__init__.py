"""LayerNorm, with its first and second derivatives in reverse and forward mode."""

from .api import LayerNorm, layer_norm

__all__ = ["LayerNorm", "layer_norm"]
