"""The bias that attention takes from a pair tensor: a LayerNorm, and a projection to each head."""
