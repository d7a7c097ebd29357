"""The shortcuts of a link update, against brute force."""

import numpy as np
import pytest

from tests.dynamics.test_moving_links import link_by_brute_force, make_moving_network
from tests.helpers import assert_same_run, run_quietly
from wsnsim.engine.link import mobility
from wsnsim.engine.link.neighbor_grid import find_grid_links
from wsnsim.engine.link.ordering import LANES, SensorOrdering
from wsnsim.network.graph import Network

RNG = np.random.default_rng(0)
POINT_SETS = {
    "square": (RNG.random((1300, 2)), 0.05),
    "sparse": (RNG.random((1300, 2)) - 7, 0.004),
    "cube": (RNG.random((400, 3)), 0.2),
    "wall along x": (RNG.random((400, 3)) * [1, 0.05, 1], 0.1),
    "wall along y": (RNG.random((400, 3)) * [0, 1, 1], 0.1),
    "line": (RNG.random((400, 2)) * [0, 1], 0.01),
    "lattice at the radius": (np.indices((36, 36), float).reshape(2, -1).T.copy(), 1.0),
    "outlier": (np.vstack([RNG.random((200, 2)), [1e90, 0]]), 0.1),
    "one location": (np.ones((5, 2)), 0.0),
    "one sensor": (np.zeros((1, 2)), 1.0),
    "complete": (RNG.random((30, 2)), 1e100),
}


@pytest.mark.parametrize("name", POINT_SETS)
def test_grid_links_equal_a_distance_test_and_skip_no_tile(name):
    points, radius = POINT_SETS[name]
    link_offsets, source, order = find_grid_links(points, radius, 10**6)
    network = Network(np.arange(len(points)), link_offsets, source, spatial_order=order)
    assert np.array_equal([network.target, source], np.nonzero(link_by_brute_force(points, radius)))
    ordering = SensorOrdering(network)
    assert np.array_equal(ordering.sensor_indices[ordering.source[ordering.link_cells]], source)
    assert np.array_equal(ordering.sensor_indices[ordering.target[ordering.link_cells]], network.target)
    assert np.count_nonzero(ordering.source != ordering.target) == network.link_count
    tiles = np.searchsorted(ordering.tile_bounds, np.array([ordering.source, ordering.target]) // LANES, "right")
    assert abs(tiles[0] - tiles[1]).max(initial=0) <= 1


def test_the_grid_declines_too_many_candidates():
    assert find_grid_links(*POINT_SETS["outlier"], 200**2 - 1) is None


def test_a_run_does_not_depend_on_the_search_or_its_order(monkeypatch):
    network = make_moving_network(6000, 0.025, (0.001, 0.005), update_interval_s=4)
    sections = {"radio": {"loss": 0.1, "burst": 3, "round_period_s": 1}, "consensus": {"rounds": 12}}
    on_grid = run_quietly(network, **sections)
    monkeypatch.setattr(mobility, "_MAX_CANDIDATES_PER_SENSOR", 0)
    assert_same_run(on_grid, run_quietly(network, **sections), tolerance=0)
