"""tegula's benchmarks. `python -m benchmarks` lists them; docs/performance.md explains them."""
