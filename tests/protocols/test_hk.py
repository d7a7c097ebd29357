from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import wsnsim
from tests.helpers import (
    ROOT,
    compute_co_membership,
    compute_dense_partition,
    get_inputs,
    get_outputs,
    get_shared_path,
    get_states,
    make_network_section,
    run_dense_hk,
    run_quietly,
    select_columns,
)
from wsnsim.clustering import hk, metrics
from wsnsim.clustering.epsilon import choose_epsilon
from wsnsim.data.source import Scale

VARIANTS = [{"method": "centralized"}, {"schedule": "vector"}, {"schedule": "literal"}]
METHODS = ["consensus", "flood", "centralized"]


def make_hk_section(epsilon, **options):
    return {"kind": "hk", "epsilon": epsilon, **options}


def assert_matches_centralized(result, epsilon):
    readings = get_inputs(result)
    assert (compute_co_membership(result.sensors["cluster"]) == compute_dense_partition(readings, epsilon)).all()
    np.testing.assert_allclose(get_outputs(result), run_dense_hk(readings, epsilon)[0], 0, 1e-5 * epsilon)
    assert result.summary["converged"]
    assert result.summary["metrics"]["ari_centralized"] == 1
    assert result.summary["metrics"]["violations"] == 0


@pytest.mark.parametrize("seed", range(50))
def test_defaults_give_the_centralized_partition(seed):
    rng = np.random.default_rng(seed)
    network = make_network_section("geometric", int(rng.integers(10, 60)), radius=rng.uniform(0.25, 0.5))
    data = "positions" if seed % 2 else {"dimensions": int(rng.integers(1, 4))}
    epsilon, loss = rng.uniform(0.05, 0.35), rng.choice([0, 0.2, 0.5])
    for method in ("consensus", "flood"):
        protocol = make_hk_section(epsilon, method=method)
        result = run_quietly(network, protocol, data=data, radio={"loss": loss}, seed=seed)
        assert_matches_centralized(result, epsilon)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_opinions_update_synchronously(variant):
    result = run_quietly(make_network_section("line", 4), make_hk_section(3, **variant), [0, 2, 4, 20])
    by_step = select_columns(result.steps, "value").reshape(-1, 4)
    np.testing.assert_allclose(by_step, [[0, 2, 4, 20], [1, 2, 3, 20], [2, 2, 2, 20]], atol=1e-7)
    assert list(result.sensors["cluster"]) == [0, 0, 0, 1]
    run_metrics = {"clusters": 2, "objective": 8, "violations": 0, "steps": 2, "ari_centralized": 1}
    run_metrics |= {"centroid_error": 0, "outliers": 0, "epsilon": 3}
    assert result.summary["metrics"] == pytest.approx(run_metrics, abs=1e-7)
    np.testing.assert_allclose(get_states(result)[0].ravel(), [0, 2, 4, 20])


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_confidence_bound_is_inclusive(variant):
    tie = run_quietly(
        make_network_section("line", 3), make_hk_section(0.25, steps=1, **variant), [0, 0.25, 0.5], radio={"loss": 0.2}
    )
    np.testing.assert_allclose(get_outputs(tie).ravel(), [0.125, 0.25, 0.375], atol=1e-8)
    assert tie.summary["metrics"]["violations"] == 2
    separated = run_quietly(make_network_section("line", 2), make_hk_section(1, **variant), [0, 1 + 1.01e-6])
    assert separated.summary["metrics"]["clusters"] == 2


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("unit", "offset"), [(1, -40), (1e-12, 0), (1e6, 0), (1, 1e9)])
def test_result_is_invariant_to_ids_signs_and_units(variant, unit, offset):
    points = np.random.default_rng(5).integers(0, 1024, (8, 3)) / 1024
    ids = ["007", "7", "NA", "a b", "b", "c", "d", "e"]
    network = {"kind": "edges", "edges": list(pairwise(ids))}
    values = points * unit + offset
    result = run_quietly(network, make_hk_section(0.5 * unit, **variant), values, radio={"loss": 0.3})
    assert (compute_co_membership(result.sensors["cluster"]) == compute_dense_partition(points, 0.5)).all()
    expected = run_dense_hk(points, 0.5)[0]
    np.testing.assert_allclose((get_outputs(result) - offset) / unit, expected, atol=1e-6)
    assert result.summary["converged"]


@pytest.mark.parametrize(("epsilon", "clusters"), [(0.05, 9), (0.1, 5), (0.15, 3), (0.2, 2), (0.25, 1), (0.3, 1)])
def test_cluster_counts_match_fig_2(epsilon, clusters):
    result = run_quietly(make_network_section("complete", 100), make_hk_section(epsilon), data="equidistant")
    assert result.summary["metrics"]["clusters"] == clusters


def test_round_counts_match_fig_7():
    with pytest.warns(wsnsim.NotConvergedWarning):
        result = wsnsim.run(ROOT / "scenarios" / "hk-fig7.yaml")
    phases = result.summary["phases"]
    assert list(phases) == ["setup", "hk maximum", "hk average", "labelling"]
    hk_phases = phases["hk maximum"], phases["hk average"]
    assert [phase["rounds"] for phase in hk_phases] == [24_000, 120_000]
    assert sum(phase["messages_sent"] for phase in hk_phases) == 5_760_000
    assert sum(phase["rounds"] for phase in phases.values()) == result.summary["rounds"]


def test_intel_lab_positions_give_the_centralized_partition():
    network = {"kind": "geometric", "positions": get_shared_path("data/intel/mote_locs.txt"), "radius": 8}
    result = run_quietly(network, make_hk_section(7.3), data="positions")
    assert list(result.sensors["id"]) == list(range(1, 55))
    assert_matches_centralized(result, 7.3)


@pytest.mark.parametrize("consensus", [{"spread_rounds": 1}, {"rounds": 2}, {"update": "plain"}])
def test_insufficient_consensus_settings_report_nonconvergence(consensus):
    result = run_quietly(
        make_network_section("star", 8), make_hk_section(0.3), consensus=consensus, radio={"loss": 0.5}
    )
    assert not result.summary["converged"]
    assert np.isfinite(get_outputs(result)).all()


def test_disconnected_components_cluster_independently(engine):
    network = {"kind": "edges", "edges": [[0, 1], [2, 3], [3, 4]], "disconnected": "keep"}
    result = run_quietly(network, make_hk_section(3), [0, 1, 0, 2, 4], engine=engine)
    np.testing.assert_allclose(get_outputs(result).ravel(), [0.5, 0.5, 2, 2, 2], atol=1e-7)
    assert not result.summary["converged"]


def test_a_partition_that_noise_has_changed_is_reported():
    result = run_quietly(
        make_network_section("line", 6), make_hk_section(0.2), [0, 0.1, 0.2, 0.5, 0.6, 0.9], radio={"noise": 3}
    )
    assert result.summary["metrics"]["ari_centralized"] < 1
    assert "the partition differs from the centralized partition" in result.summary["shortfalls"]
    assert "radio.noise of 3" in result.summary["shortfalls"][-1]


def test_one_sensor_is_one_cluster():
    assert get_outputs(run_quietly(make_network_section("line", 1), make_hk_section(1), [[-3, 4]])).tolist() == [
        [-3, 4]
    ]


@settings(max_examples=40)
@given(
    st.integers(1, 150) | st.integers(250, 330),
    st.integers(1, 4),
    st.floats(0.02, 0.8),
    st.integers(0, 999),
)
def test_evolve_opinions_matches_the_dense_reference(size, dimensions, epsilon, seed):
    points = np.random.default_rng(seed).random((size, dimensions))
    expected, steps = run_dense_hk(points, epsilon)
    actual = hk.evolve_opinions(points, epsilon)
    np.testing.assert_allclose(actual.opinions, expected, atol=1e-9)
    assert (actual.step_count, actual.is_steady) == (steps, True)


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_adjusted_rand_matches_scikit_learn(pairs):
    first, second = np.array(pairs).T
    assert metrics.compute_adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize(
    ("size", "epsilon", "clusters", "steps", "objective"),
    [(200, 0.06, (65.4, 4.3), 7.2, (0.332, 0.04)), (40, 0.1, (21.9, 3), 3.5, (0.085, 0.033))],
)
def test_uniform_points_give_the_known_means(size, epsilon, clusters, steps, objective):
    samples = []
    for points in np.random.default_rng(0).random((60, size, 2)):
        evolved = hk.evolve_opinions(points, epsilon)
        solution = hk.group_opinions(evolved.opinions, epsilon)
        samples.append(
            (len(solution.get_cluster_centroids()), evolved.step_count, ((points - evolved.opinions) ** 2).sum())
        )
    for mean, (expected_mean, spread) in zip(np.mean(samples, 0), (clusters, (steps, 2), objective), strict=True):
        assert mean == pytest.approx(expected_mean, abs=spread / 2)


def test_flood_needs_a_thousandth_of_the_bytes():
    network = make_network_section("geometric", 60, radius=0.28)
    consensus, flood = (run_quietly(network, make_hk_section(0.2, method=m), data="positions") for m in METHODS[:2])
    assert list(flood.sensors["cluster"]) == list(consensus.sensors["cluster"])
    assert consensus.summary["bytes_sent"] > 1000 * flood.summary["bytes_sent"]


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize(("unit", "loss"), [(1, 0), (1e-6, 0.2), (1e6, 0)])
def test_blobs_are_recovered_under_noise_in_any_unit(method, unit, loss):
    centers = np.array([[5, 5], [5.7, 5], [5, 5.8]]) * unit
    data = {"kind": "blobs", "centers": centers, "spread": 0.04 * unit}
    radio, protocol = {"noise": 0.01 * unit, "loss": loss}, make_hk_section(0.3 * unit, method=method)
    result = run_quietly(make_network_section("geometric", 12, radius=0.5), protocol, data=data, radio=radio)
    assert (compute_co_membership(result.sensors["cluster"]) == compute_co_membership(result.sensors["truth"])).all()
    expected = run_dense_hk(get_inputs(result), 0.3 * unit)[0]
    np.testing.assert_allclose(get_outputs(result), expected, 0, 0.003 * unit)
    assert result.summary["converged"]


@pytest.mark.parametrize("variant", [{"method": "flood"}, *VARIANTS[1:]], ids=str)
@pytest.mark.parametrize("noise", [1e-9, 1e-4, 1e-2])
def test_noise_does_not_break_a_tie(variant, noise):
    result = run_quietly(
        make_network_section("line", 4), make_hk_section(1, **variant), [0, 1, 2, 3], radio={"noise": noise}
    )
    np.testing.assert_allclose(get_outputs(result), 1.5, 0, 5 * noise + 1e-7)
    assert result.summary["converged"]


@pytest.mark.parametrize("seed", [6, 8])
def test_default_copies_resolve_a_near_tie_that_one_copy_does_not(seed):
    sections = {"data": "positions", "radio": {"noise": 0.01}, "seed": seed}
    network = make_network_section("geometric", 15, radius=0.5)
    result = run_quietly(network, make_hk_section(0.2), **sections)
    assert (compute_co_membership(result.sensors["cluster"]) == compute_dense_partition(get_inputs(result), 0.2)).all()
    single = run_quietly(network, make_hk_section(0.2, copies=1), **sections)
    assert single.summary["metrics"]["centroid_error"] > 5 * result.summary["metrics"]["centroid_error"]


def test_centroid_error_is_reported_when_the_partition_is_correct():
    sections = {"radio": {"loss": 0.5}, "consensus": {"update": "plain"}}
    summary = (
        result := run_quietly(make_network_section("line", 4), make_hk_section(9), [0, 1, 2, 3], **sections)
    ).summary
    assert summary["metrics"]["centroid_error"] == pytest.approx(abs(get_outputs(result) - 1.5).max())
    assert "centroid error" in summary["shortfalls"][-1]


def test_cluster_labels_are_consistent_under_heavy_noise():
    protocol = make_hk_section(0.1, method="flood", copies=1)
    result = run_quietly(make_network_section("ring", 30), protocol, radio={"noise": 0.05})
    first = result.sensors["cluster"].drop_duplicates()
    assert list(first) == list(range(len(first)))


@pytest.mark.parametrize("method", METHODS)
def test_small_clusters_are_outliers(method):
    protocol = make_hk_section(1, min_size=2, method=method, refine=True)
    result = run_quietly(make_network_section("ring", 6), protocol, [50, 0, 1, -50, 10, 10.5])
    assert list(result.sensors["cluster"]) == [-1, 0, 0, -1, 1, 1]
    np.testing.assert_allclose(get_outputs(result).ravel(), [50, 0.5, 0.5, -50, 10.25, 10.25])
    run_metrics = result.summary["metrics"]
    assert (run_metrics["clusters"], run_metrics["outliers"], run_metrics["refined"]) == (2, 2, 0)
    assert run_metrics["objective"] == pytest.approx(0.625)
    all_outliers = run_quietly(make_network_section("ring", 3), protocol | {"min_size": 4}, [0, 0, 9])
    assert list(all_outliers.sensors["cluster"]) == [-1] * 3
    assert all_outliers.summary["converged"]


@pytest.mark.parametrize("method", METHODS)
def test_refinement_is_accepted_only_if_better_and_feasible(method):
    outcomes = set()
    for seed in range(33, 39):
        protocol, data = make_hk_section(0.2, refine=True, method=method), {"dimensions": 2}
        result = run_quietly(make_network_section("complete", 30), protocol, data=data, seed=seed)
        readings = get_inputs(result)
        opinions = run_dense_hk(readings, 0.2)[0]
        start = np.unique(opinions.round(9), axis=0)
        model = KMeans(len(start), init=start, tol=0).fit(readings)
        is_better = model.inertia_ < ((readings - opinions) ** 2).sum() - 1e-6
        violations = (pdist(model.cluster_centers_) < 0.2).sum()
        is_accepted = is_better and not violations
        expected = model.cluster_centers_[model.labels_] if is_accepted else opinions
        np.testing.assert_allclose(get_outputs(result), expected, atol=1e-6)
        run_metrics = result.summary["metrics"]
        assert (run_metrics["refined"], run_metrics["violations_kmeans"]) == (is_accepted, violations)
        assert run_metrics["objective_kmeans"] == pytest.approx(model.inertia_)
        assert result.summary["converged"]
        outcomes.add((is_better, is_accepted))
    assert outcomes >= {(True, True), (True, False)}


def test_the_size_can_come_from_consensus():
    result = run_quietly(make_network_section("ring", 12), make_hk_section(0.2, size="consensus"), radio={"loss": 0.2})
    assert_matches_centralized(result, 0.2)
    assert {"election", "size average"} <= set(result.summary["phases"])
    failed = run_quietly(
        make_network_section("ring", 12), make_hk_section(0.2, size="consensus"), consensus={"rounds": 2}
    )
    assert not failed.summary["converged"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", ["standard", "range"])
def test_scaled_readings_keep_their_units(method, scale):
    readings = np.random.default_rng(1).random((14, 2)) * [1e-3, 1e4] + [20, -5e4]
    unit = readings.std(axis=0) if scale == "standard" else np.ptp(readings, axis=0)
    data = {"kind": "values", "values": np.column_stack([readings, np.full(14, 7)]), "scale": scale}
    result = run_quietly(make_network_section("ring", 14), make_hk_section(0.4, method=method), data=data)
    expected = run_dense_hk((readings - readings[0]) / unit, 0.4)[0]
    np.testing.assert_allclose((get_outputs(result)[:, :2] - readings[0]) / unit, expected, atol=1e-6)
    np.testing.assert_allclose(get_outputs(result)[:, 2], 7)
    np.testing.assert_allclose(select_columns(result.steps, "value")[-14:], get_outputs(result), 1e-7)


def test_scale_ignores_relays_at_any_magnitude():
    for size in (1e-300, 1, 1e149):
        scale = Scale.from_values(np.array([[1], [np.nan], [5]]) * size, "standard")
        np.testing.assert_allclose([scale.offset, scale.unit], [[3 * size], [2 * size]])


def test_the_suggested_epsilon_finds_the_blobs():
    rng = np.random.default_rng(0)
    truth = np.arange(900) % 4
    points = np.array([[0, 0], [0, 50], [60, 0], [70, 70]])[truth] + rng.normal(0, 3, (900, 2))
    best, candidates = choose_epsilon(points)
    assert candidates[0].epsilon < best.epsilon < candidates[-1].epsilon
    assert (compute_dense_partition(points, best.epsilon) == compute_co_membership(truth)).all()
    assert choose_epsilon(np.ones((5, 2))).candidates == []


def test_check_suggests_epsilon(cli):
    assert ": 5 clusters; try" in cli("check", ROOT / "scenarios" / "hk-fig6.yaml").out


def test_bundled_scenarios_reproduce_figs_4_to_6():
    hk_fig4, kmeans_fig4, hk_fig5, hk_fig6 = (
        wsnsim.run(ROOT / "scenarios" / f"{name}.yaml").summary["metrics"]
        for name in ("hk-fig4", "kmeans-fig4", "hk-fig5", "hk-fig6")
    )
    assert hk_fig4["clusters"] == kmeans_fig4["clusters"] == 63
    assert kmeans_fig4["objective"] < hk_fig4["objective"]
    assert kmeans_fig4["violations"] > hk_fig4["violations"] == 0
    assert (hk_fig5["clusters"], hk_fig5["refined"]) == (5, 1)
    assert (hk_fig6["clusters"], hk_fig6["outliers"]) == (5, 2)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("at_round", [1, 3, 12, 150, 700])
def test_the_survivors_find_their_clusters(method, noise, at_round):
    values = [0, 0.1, 5, 0.2, 5.1, 9, 5.2, 0.1]
    failures = [{"sensor": sensor, "at_round": at_round} for sensor in (0, 7)]
    sections = {"failures": failures, "radio": {"noise": noise}}
    hk_protocol = make_hk_section(1, refine=True, size="consensus", copies=2)
    for protocol in (hk_protocol, {"kind": "kmeans", "clusters": 3, "copies": 2}):
        result = run_quietly(make_network_section("ring", 8), protocol | {"method": method}, values, **sections)
        survivors = result.sensors.query("alive")
        assert (
            compute_co_membership(survivors["cluster"]) == compute_co_membership(survivors["input_0"].round())
        ).all()
        np.testing.assert_allclose(survivors["output_0"], survivors["input_0"], atol=0.21)
