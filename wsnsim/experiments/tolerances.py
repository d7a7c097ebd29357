"""The consensus tolerance of a run, converted to the unit of each metric that it bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wsnsim.consensus.settings import DEFAULT_TOLERANCE
from wsnsim.data.source import Scale


def compute_tolerances(
    scenario: Mapping[str, Any], inputs: np.ndarray, values: Mapping[str, float | None]
) -> dict[str, float]:
    """Return the absolute tolerance of each metric in `values` that averaging errors perturb.

    `scenario` is resolved, `inputs` has a row per sensor with a reading, and `values` holds the
    run's metrics and mean outputs. Counts and scores, such as `clusters` and `nmi`, have none.
    """
    spreads = np.ptp(inputs, axis=0)
    scales: dict[str, float]
    if scenario["protocol"]["kind"] == "size":
        # The estimate is the reciprocal of an average of 1/n, whose derivative is n squared.
        scales = {"estimate_error": len(inputs) ** 2}
    else:
        scaled = Scale.from_values(inputs, scenario["data"].get("scale", "none")).to_scaled(inputs)
        scales = {
            **{name: spreads.max() for name in values if name.startswith("output_")},
            **{f"output_{index}": spread for index, spread in enumerate(spreads)},
            "error": spreads.max(),
            "shift": spreads.max(),
            "centroid_error": np.hypot.reduce(np.ptp(scaled, axis=0)),
            "objective": values.get("objective") or 0,
        }
    tolerance = scenario["consensus"].get("tolerance") or DEFAULT_TOLERANCE
    return {name: float(tolerance * scales[name]) for name in values if name in scales}
