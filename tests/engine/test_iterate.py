"""`sensor.iterate` against the matrix form, and on both engines with every radio."""

from dataclasses import replace

import numpy as np
import pytest

import wsnsim
from tests.helpers import (
    assert_same_run,
    build_adjacency_matrix,
    get_inputs,
    get_outputs,
    get_states,
    make_network_section,
    run_quietly,
)
from wsnsim.data.values import Values
from wsnsim.engine.kernel import partition

NETWORK = make_network_section("geometric", 14, degree=5)
WIDTH, ROUND_COUNT, STEP_SIZE = 17, 25, 0.01
"""A state of this width takes two frames."""


def apply_gradient_step(state, mixed, matrix, target, step_size):
    state[:] = mixed - step_size * matrix.T @ (matrix @ mixed - target)


def draw_problem(sensor_id):
    """Return the initial state, the matrix and the target of a sensor. The number of rows depends on the sensor."""
    rng, row_count = np.random.default_rng(sensor_id), 2 + sensor_id % 3
    return rng.normal(size=WIDTH), rng.normal(size=(row_count, WIDTH)), rng.normal(size=row_count)


def descend(sensor):
    state, *problem = draw_problem(sensor.id)
    return (yield from sensor.iterate(apply_gradient_step, state, ROUND_COUNT, (*problem, STEP_SIZE)))


def keep_mixed(state, mixed):
    state[:] = mixed


def smooth(sensor, round_count: int = 60):
    return (yield from sensor.iterate(keep_mixed, sensor.reading, round_count))


def build_metropolis_matrix(result):
    links = build_adjacency_matrix(result)
    degrees = links.sum(axis=1)
    weights = links / (1 + np.maximum.outer(degrees, degrees))
    return weights + np.diag(1 - weights.sum(axis=1))


@pytest.mark.parametrize("engine", ["auto", "events"])
def test_every_round_equals_the_matrix_form(engine):
    result = run_quietly(NETWORK, descend, engine=engine)
    states, matrices, targets = zip(*map(draw_problem, result.sensors["id"]), strict=True)
    expected, weights = [np.array(states)], build_metropolis_matrix(result)
    for _ in range(ROUND_COUNT):
        rows = zip(weights @ expected[-1], matrices, targets, strict=True)
        expected.append(np.array([x - STEP_SIZE * a.T @ (a @ x - b) for x, a, b in rows]))
    np.testing.assert_allclose(get_states(result)[1:], expected[1:], rtol=0, atol=1e-12)
    np.testing.assert_allclose(get_outputs(result), expected[-1], rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.rounds["disagreement"][1:], np.ptp(expected, axis=1).max(axis=1)[1:], atol=1e-12)
    assert result.summary["frames_sent"] == 2 * 14 * ROUND_COUNT
    assert result.summary["converged"] is None
    assert {"neighbors", "weights"} <= set(result.summary["assumptions"])


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"loss": 0.3}},
        {"radio": {"loss": 0.3, "burst": 4}},
        {"radio": {"loss": 0.2, "noise": 0.01}},
        {"radio": {"mac": "csma"}},
        {"radio": {"path_loss": {"reference_db": 110}}},
        {"failures": [{"sensor": 3, "at_round": 7}, {"sensor": 5, "at_round": 8}]},
        {"radio": {"loss": 0.1}, "network": NETWORK | {"mobility": {"kind": "random_waypoint", "speed": [1, 2]}}},
    ],
    ids=["loss", "bursts", "noise", "csma", "path loss", "failures", "mobility"],
)
def test_engines_agree(sections):
    sections = {"network": NETWORK, "protocol": descend} | sections
    compiled, reference = (run_quietly(**sections, engine=engine) for engine in ("auto", "events"))
    assert_same_run(compiled, reference, 1e-12)
    assert compiled.summary["frames_received"] != 2 * ROUND_COUNT * compiled.summary["links"]


def mix_by_exchange(sensor):
    state = draw_problem(sensor.id)[0][:14]
    for _ in range(ROUND_COUNT):
        received = yield from sensor.exchange(state)
        state = state + sum(sensor.weights[sender] * (value - state) for sender, value in received.items())
    return state


def mix_by_iterate(sensor):
    return (yield from sensor.iterate(keep_mixed, draw_problem(sensor.id)[0][:14], ROUND_COUNT))


def test_a_lost_frame_leaves_its_weight_with_the_receiver():
    actual, expected = (run_quietly(NETWORK, p, radio={"loss": 0.3}) for p in (mix_by_iterate, mix_by_exchange))
    np.testing.assert_allclose(get_outputs(actual), get_outputs(expected), rtol=0, atol=1e-12)
    for name in ("frames_received", "bytes_sent", "energy_j", "time_s"):
        assert actual.summary[name] == pytest.approx(expected.summary[name])


def test_moving_links_keep_the_mean_and_reach_consensus():
    mobility = {"kind": "random_waypoint", "speed": [1, 2], "update_interval_s": 0.05}
    result = run_quietly(make_network_section("geometric", 14, degree=5, mobility=mobility), smooth)
    static = run_quietly(NETWORK, smooth)
    np.testing.assert_allclose(get_outputs(result).mean(axis=0), get_inputs(result).mean(axis=0), atol=1e-12)
    assert np.ptp(get_outputs(result)) < 0.01 * np.ptp(get_inputs(result))
    assert result.summary["frames_received"] != static.summary["frames_received"]


@pytest.mark.parametrize("engine", ["auto", "events"])
def test_a_relay_starts_from_zero_and_only_mixes(engine, monkeypatch):
    draw, readings = Values.draw, {"values": np.array([[3], [np.nan], [9]]), "relays": np.array([False, True, False])}
    monkeypatch.setattr(Values, "draw", lambda *arguments: replace(draw(*arguments), **readings))
    result = run_quietly(make_network_section("line", 3), smooth, [0, 0, 0], engine=engine)
    expected = np.linalg.matrix_power(build_metropolis_matrix(result), 60) @ [3, 0, 9]
    np.testing.assert_allclose(get_outputs(result)[[0, 2], 0], expected[[0, 2]], atol=1e-12)
    assert np.isnan(get_states(result)[:, 1]).all()


def test_one_way_links_give_a_weighted_mean(tmp_path):
    """Sensor 0 has six incoming weights of 1/2, with which the states would diverge."""
    edges = [(0, 1), *((i, i + 1) for i in range(1, 6)), *((i, 0) for i in range(1, 7))]
    (path := tmp_path / "links.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in edges))
    network = {"kind": "edges", "path": str(path), "directed": True}
    result = run_quietly(network, smooth, consensus={"weights": "out_degree"})
    states, inputs = get_states(result), get_inputs(result)
    assert inputs.min() <= states.min() <= states.max() <= inputs.max()
    assert np.ptp(states[-1]) < 1e-3 * np.ptp(inputs)


def test_metrics_see_every_round():
    @wsnsim.protocol("observed_descent", metrics=lambda snapshot: {"total": snapshot.states.sum()})
    def observed_descent(sensor):
        return (yield from descend(sensor))

    result = run_quietly(NETWORK, "observed_descent")
    np.testing.assert_allclose(result.rounds["total"][1:], get_states(result).sum(axis=(1, 2))[1:], atol=1e-12)


@pytest.mark.parametrize("loss", [0, 0.2])
def test_tiles_and_threads_change_no_result(loss, monkeypatch):
    def run_descent():
        network = make_network_section("geometric", 2500, degree=6, disconnected="keep")
        return run_quietly(network, descend, radio={"loss": loss}, record={"every": 6})

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with monkeypatch.context() as patch:
        patch.setattr(partition, "_MIN_TILED_WORK", 10**12)
        expected = run_descent()
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(partition, "_WORK_PER_THREAD", 1000)
    partitions, assign_threads = [], partition.WorkPartition.assign_threads
    monkeypatch.setattr(
        partition.WorkPartition,
        "assign_threads",
        lambda self, count: partitions.append(self) or assign_threads(self, count),
    )
    assert_same_run(run_descent(), expected, 0)
    assert len(assign_threads(partitions[0], 1)) == 3
    assert partitions[0].depth > 1
    assert partitions[0].is_packed == bool(loss)
