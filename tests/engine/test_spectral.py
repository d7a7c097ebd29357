"""Averages computed from the eigenbasis of W, against those that run round by round."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from tests.helpers import assert_same_run, get_inputs, get_outputs, make_network_section, run_quietly
from wsnsim.engine.collectives import spectral, spectral_criteria

GEOMETRIC = make_network_section("geometric", 40, radius=0.28)


def average_scaled_vector(sensor):
    """Return the average of elements that differ in scale and offset, one of which is constant."""
    x = sensor.reading * np.logspace(-3, 0, 9)
    return (yield from sensor.average([*x, 5.0, 1e3 + x[-1], sensor.id == 3]))


@pytest.fixture
def compare_methods(monkeypatch):
    """Return a function that asserts equal runs with and without the eigenbasis.

    That function returns the first result, and whether the eigenbasis was used.
    """
    compute_values, calls = spectral.SpectralAverage._compute_values, []
    monkeypatch.setattr(spectral.SpectralAverage, "_compute_values", lambda *a: calls.append(1) or compute_values(*a))
    monkeypatch.setattr(spectral, "_TERMS_PER_RECEPTION", np.inf)

    def compare_runs(network, protocol=average_scaled_vector, **sections):
        results = []
        for min_work in (0, np.inf):
            monkeypatch.setattr(spectral_criteria, "MIN_WORK", min_work)
            results.append(run_quietly(network, protocol, data={"dimensions": 9}, **sections))
        assert_same_run(*results, tolerance=1e-11)
        return results[0], bool(calls)

    return compare_runs


@pytest.mark.parametrize(
    "network",
    [GEOMETRIC, make_network_section("line", 12), make_network_section("ring", 8), make_network_section("star", 9)],
)
@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"record": {"every": 7}, "consensus": {"update": "plain", "weights": "uniform"}},
        {"consensus": {"tolerance": 1e-3}, "radio": {"mac": "tdma"}},
    ],
)
def test_spectral_averages_match_in_every_recorded_round(compare_methods, network, sections):
    result, is_spectral = compare_methods(network, **sections)
    assert is_spectral
    assert result.summary["converged"]


def test_spectral_averages_agree_with_the_reference_engine(compare_methods):
    result, is_spectral = compare_methods(make_network_section("line", 6))
    assert is_spectral
    assert_same_run(
        result,
        run_quietly(make_network_section("line", 6), average_scaled_vector, data={"dimensions": 9}, engine="events"),
    )


def test_spectral_results_are_independent_of_threads_and_recording(compare_methods):
    network, results = make_network_section("geometric", 150, degree=20), []
    for thread_count, interval in ((1, 100), (2, 100), (1, 50)):
        with threadpool_limits(thread_count):
            result, is_spectral = compare_methods(network, record={"every": interval})
        assert is_spectral
        results.append(result)
    for other in results[1:]:
        assert other.sensors.equals(results[0].sensors)
        for name in ("rounds", "state"):
            expected, actual = (run.table(name).query("round % 100 == 0") for run in (results[0], other))
            assert actual.reset_index(drop=True).equals(expected.reset_index(drop=True))


def test_spectral_averages_reach_a_tolerance_near_rounding(compare_methods):
    result, is_spectral = compare_methods(GEOMETRIC, "average", consensus={"tolerance": 1e-14})
    assert is_spectral
    assert abs(get_outputs(result) - get_inputs(result).mean(axis=0)).max() < 1e-14


def test_spectral_averages_give_the_clusters_of_hk(compare_methods):
    assert compare_methods(GEOMETRIC, {"kind": "hk", "epsilon": 1.0})[1]


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"loss": 0.1}},
        {"radio": {"noise": 0.01}},
        {"failures": [{"sensor": 1, "at_round": 5}]},
        {"consensus": {"update": "chebyshev"}},
        {"consensus": {"weights": "best_constant"}},
        {"consensus": {"rounds": 300}},
        {"consensus": {"stop": "distributed"}},
    ],
)
def test_other_averages_are_run_round_by_round(compare_methods, sections):
    assert not compare_methods(GEOMETRIC, **sections)[1]
