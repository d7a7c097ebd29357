"""Outliers, restarts, and the final checks of `hk`, `kmeans` and `ensemble`."""

from itertools import combinations

import numpy as np
import pytest

from tests.helpers import get_outputs, make_network_section, run_quietly
from tests.protocols.ensemble_helpers import get_labels, run_on_data, run_on_labels
from wsnsim.engine.api.sensor import Sensor

READINGS = [1, 2, 3, 11, 12, 13]
CENTROIDS = [2, 2, 2, 12, 12, 12]
LABELS = [[0, 0, 1, 1, 2], [0, 1, 1, 2, 2], [0, 0, 0, 1, 1], [0, 1, 0, 1, 0]]


@pytest.mark.parametrize("outlier", [1e10, -3.4e38])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.3}, {"noise": 1e-3}], ids=str)
@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "kmeans", "initial": [1, 11, "outlier"]},
        {"kind": "kmeans", "clusters": 3, "restarts": 3},
        {"kind": "hk", "epsilon": 3, "refine": True},
    ],
    ids=["initial", "restarts", "hk"],
)
def test_a_gross_outlier_leaves_other_clusters_intact(protocol, radio, outlier):
    if "initial" in protocol:
        protocol = protocol | {"initial": [1, 11, outlier]}
    result = run_quietly(make_network_section("ring", 7), protocol, [outlier, *READINGS], radio=radio)
    tolerance = 2e-3 if "noise" in radio else 1e-6
    np.testing.assert_allclose(get_outputs(result).ravel(), [outlier, *CENTROIDS], 1e-12, tolerance)
    assert result.summary["converged"], result.summary["shortfalls"]


def test_a_gross_outlier_does_not_stop_centralized_hk_early():
    protocol = {"kind": "hk", "epsilon": 1, "method": "centralized"}
    # Each pair merges in one step, and only their means are within epsilon of each other.
    points = [[0, -0.24], [0, 0.24], [0.99, 0], [3.4e38, 0]]
    result = run_quietly(make_network_section("ring", 4), protocol, points)
    np.testing.assert_allclose(get_outputs(result)[:3], [[0.33, 0]] * 3, atol=1e-9)


@pytest.mark.parametrize("failures", [[], [{"sensor": 1, "at_round": 60}]])
def test_centroid_error_is_reported_despite_outliers_and_failures(failures):
    protocol = {"kind": "kmeans", "initial": [1, 11, 1e10], "steps": 2}
    sections = {"consensus": {"rounds": 25, "update": "plain"}, "radio": {"loss": 0.3}}
    result = run_quietly(make_network_section("ring", 7), protocol, [*READINGS, 1e10], failures=failures, **sections)
    assert np.nanmax(abs(get_outputs(result)[:6, 0] - CENTROIDS)) > 0.05
    assert any("centroid error" in message for message in result.summary["shortfalls"])


@pytest.mark.parametrize("protocol", [{"kind": "hk", "epsilon": 3}, {"kind": "kmeans", "clusters": 2}])
@pytest.mark.parametrize("method", ["consensus", "gossip"])
def test_a_failure_after_the_last_contribution_still_converges(protocol, method):
    protocol = protocol | {"method": method}
    rounds = run_quietly(make_network_section("ring", 6), protocol, READINGS).summary["rounds"]
    failures = [{"sensor": 0, "at_round": rounds - 1}]
    result = run_quietly(make_network_section("ring", 6), protocol, READINGS, failures=failures)
    np.testing.assert_allclose(get_outputs(result).ravel(), [np.nan, *CENTROIDS[1:]], atol=1e-6)
    assert result.summary["converged"], result.summary["shortfalls"]


@pytest.mark.parametrize(
    ("copies", "consensus", "converged"),
    [(1, {}, False), (1, {"tolerance": 0.2}, True), (None, {}, True)],
)
def test_the_noise_tolerance_is_one_percent_of_the_spread(copies, consensus, converged):
    protocol = {"kind": "kmeans", "initial": [1, 11], "method": "flood", "copies": copies}
    result = run_quietly(make_network_section("ring", 6), protocol, READINGS, radio={"noise": 0.4}, consensus=consensus)
    error = abs(get_outputs(result).ravel() - CENTROIDS).max()
    assert (error > 0.12) == (copies == 1)
    assert result.summary["converged"] == converged


@pytest.mark.parametrize("method", ["consensus", "flood", "centralized"])
def test_restarts_find_the_optimum_that_one_start_misses(method):
    values = np.array([0, 1, 2, 10, 11, 20, 21, 40.0])
    optimum = min(
        sum(part.var() * len(part) for part in np.split(values, cuts))
        for cuts in combinations(range(1, len(values)), 3)
    )
    protocol = {"kind": "kmeans", "clusters": 4, "start": "random", "method": method}
    single, repeated = (
        run_quietly(make_network_section("ring", 8), protocol | {"restarts": restarts}, values.tolist(), seed=1).summary
        for restarts in (1, 12)
    )
    assert single["metrics"]["objective"] > 2 * optimum
    assert repeated["metrics"]["objective"] == pytest.approx(optimum)
    assert repeated["converged"]
    if method == "consensus":
        assert repeated["rounds"] > 6 * single["rounds"]


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
@pytest.mark.parametrize("radio", [{}, {"noise": 1e-6}], ids=str)
def test_a_diverged_estimate_is_reported_and_not_partitioned(monkeypatch, value, radio):
    original = Sensor.average

    def corrupt_average(sensor, *arguments, **keywords):
        estimate = yield from original(sensor, *arguments, **keywords)
        if sensor.id == 1:
            getattr(estimate, "coefficients", estimate).flat[0] = value
        return estimate

    monkeypatch.setattr(Sensor, "average", corrupt_average)
    result = run_on_labels(LABELS, {"clusters": 2}, radio=radio)
    assert result.summary["converged"] is False
    assert "sensors 1 are not finite" in result.summary["shortfalls"][-1]
    assert result.sensors["unlabelled"].tolist() == [0, 5, 0, 0]


def test_a_late_failure_does_not_hide_a_biased_similarity():
    sections = {"radio": {"loss": 0.3}, "failures": [{"sensor": 3, "at_round": 199}]}
    biased, exact = (
        run_on_labels(LABELS, consensus={"update": update, "rounds": 200}, **sections).summary
        for update in ("plain", "ratio")
    )
    assert "similarity error" in biased["shortfalls"][-1]
    assert not any("similarity error" in message for message in exact["shortfalls"])


def test_algorithm_3_shares_one_feature_subset():
    result = run_on_data(
        {"algorithm": 3, "features": 0.25, "clusters": 3},
        {"kind": "blobs", "centers": np.eye(3, 4), "spread": 0.05},
    )
    assert result.sensors["features"].tolist() == [1] * 4
    # With all objects and the same feature, all sensors find the same local clustering.
    local = get_labels(result, "local_labels")
    assert (local == local[0]).all()
