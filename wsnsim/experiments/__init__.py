"""Sweeps, comparisons, and the reproduction of the papers."""
