"""Benchmarks, as ratios measured within one run. `python -m benchmarks [CASE]...` runs them."""
