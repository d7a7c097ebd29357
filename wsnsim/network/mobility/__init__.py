"""Positions as functions of time. Each kind is a `Mobility` model that registers itself in `MOBILITY`."""
