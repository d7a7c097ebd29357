"""Seeded random scenarios, compared with NumPy implementations and between the two engines."""
