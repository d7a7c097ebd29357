"""The error metric that the reference algorithms share."""

import numpy as np


def compute_error(snapshot, solve):
    """Return the largest absolute error of a live sensor's leading state elements from `solve(live readings)`."""
    is_live = snapshot.alive & np.isfinite(snapshot.readings).all(axis=1)  # A relay has no reading.
    if not is_live.any():
        return np.nan
    expected = solve(snapshot.readings[is_live])
    return abs(snapshot.states[is_live, : len(expected)] - expected).max()
