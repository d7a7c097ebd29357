"""What a protocol sees of the engine. Nothing here imports Numba."""
