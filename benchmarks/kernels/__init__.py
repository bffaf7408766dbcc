"""The kernels that the benchmarks compile."""
