"""The one way to measure: contenders run in processes of their own, and take turns on the GPU.

The main process imports neither tegula nor Triton, so that each worker can import its own install,
and it never touches CUDA, which does not survive a fork.
"""


class UsageError(Exception):
    """The command line asks for something that is not there."""
