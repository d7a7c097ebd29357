"""Sensor programs. Each is a `Protocol` model that registers itself in `PROTOCOLS`."""
