"""Limits on a kernel's size. They are far above real kernels, and keep a mistake from hanging."""

MAX_TILE_ELEMENTS = 1 << 20
MAX_UNROLLED_STEPS = 50_000  # Ops made, plus statements and unrolled iterations translated.
STEPS_OF_A_CALL = 4  # It takes about as long to translate as so many statements.
MAX_CALL_DEPTH = 64
MAX_NESTING = 256  # Of loops and branches. The compiler checks the IR for the same depth.
MAX_STAGES = 64
MAX_UNROLL_FACTOR = 1024
MAX_CONSTANT_BITS = 1 << 16
