"""A setup kernel gives the same result as Python and as machine code, and is compiled only once it has enough work."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.helpers import run_quietly
from wsnsim import jit
from wsnsim.engine.link import ordering
from wsnsim.jit import kernels
from wsnsim.network.graph import Network
from wsnsim.radio.mac.slots import assign_slots


def run_in_both_modes(monkeypatch, function):
    """Return the results of `function` with all setup kernels interpreted, and with all compiled."""
    results = []
    for limit in (math.inf, -1):
        monkeypatch.setattr(kernels, "_MAX_INTERPRETED_ELEMENTS", limit)
        results.append(function())
    return results


def test_kernel_is_compiled_when_its_calls_exceed_the_limit(monkeypatch):
    monkeypatch.setattr(kernels, "_MAX_INTERPRETED_ELEMENTS", 10)
    get_first = jit.compile_setup_kernel(lambda array: array[0])
    # Python returns NumPy's scalar, and machine code a built-in one.
    assert [type(get_first(np.ones(size))) for size in (6, 4, 1, 1)] == [np.float64, np.float64, float, float]


@pytest.mark.parametrize(
    "sections",
    [
        {"network": {"kind": "geometric", "sensors": 1101, "degree": 9, "disconnected": "keep"}},
        {"network": {"kind": "geometric", "sensors": 23, "radius": 0.5}, "failures": [{"sensor": 3, "at_round": 4}]},
    ],
)
def test_results_do_not_depend_on_the_mode(monkeypatch, sections):
    scenario = {"radio": {"loss": 0.2}, "protocol": "average", "consensus": {"rounds": 8}} | sections
    network = scenario.pop("network")
    interpreted, compiled = run_in_both_modes(monkeypatch, lambda: run_quietly(network, **scenario))
    for name in ("sensors", "links", "rounds"):
        pd.testing.assert_frame_equal(interpreted.table(name), compiled.table(name), check_exact=True)


def test_tiles_do_not_depend_on_the_mode(monkeypatch):
    sensors = np.random.default_rng(0).permutation(1500)
    ring = Network.from_pairs(np.arange(1500), np.c_[sensors, np.roll(sensors, 1)])
    interpreted, compiled = run_in_both_modes(monkeypatch, lambda: vars(ordering.SensorOrdering(ring)))
    assert len(compiled["tile_bounds"]) > 2
    np.testing.assert_equal(interpreted, compiled)


def test_slots_around_a_hub_do_not_depend_on_the_mode(monkeypatch):
    leaves = np.arange(1, 200)
    star = Network.from_pairs(np.arange(200), np.c_[0 * leaves, leaves])
    interpreted, compiled = run_in_both_modes(monkeypatch, lambda: assign_slots(star).tolist())
    assert interpreted == compiled == list(range(200))
