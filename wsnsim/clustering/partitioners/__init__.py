"""Partitioners of a similarity matrix. Each registers itself in `PARTITIONERS`."""
