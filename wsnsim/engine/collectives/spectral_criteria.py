"""The conditions for a spectral average. This module must not import Numba."""

import numpy as np

from wsnsim.consensus.plan import Plan
from wsnsim.consensus.updates.plain import Plain

MIN_WORK = 100_000_000
"""In elements sent over links. Below this, the round kernel is faster than a decomposition."""
_MIN_ELEMENTS, _MAX_SENSORS = 8, 2_000


def is_applicable(plan: Plan, element_count: int) -> bool:
    """Return whether `plan` multiplies `element_count` elements many times by one matrix W.

    W must be symmetric and have no negative entry.
    """
    settings, network = plan.settings, plan.network
    return bool(
        element_count >= _MIN_ELEMENTS
        and network.sensor_count <= _MAX_SENSORS
        and plan.channel.is_ideal
        and plan.relays is None
        and (settings.update.ideal_radio_rule or settings.update.rule) is Plain.rule
        and plan.is_linear
        and not settings.rounds
        and plan.averaging_rounds * network.link_count * element_count >= max(MIN_WORK, network.sensor_count**3)
        and network.is_connected
        and plan.spectrum.is_symmetric
        and plan.link_weights.min(initial=0) >= 0
        and np.bincount(network.source, plan.link_weights).max() <= 1
    )
