"""Frames, the channel, medium access and energy."""
