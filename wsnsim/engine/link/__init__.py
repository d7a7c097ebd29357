"""The link layer: the outcome of every frame, and the accounting of frames, time and energy."""
