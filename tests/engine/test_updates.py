"""Chebyshev, distributed termination, factored vectors, and user-defined update rules."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import wsnsim
from tests.helpers import (
    COUNTS,
    ROOT,
    assert_same_run,
    build_adjacency_matrix,
    get_inputs,
    get_outputs,
    get_states,
    make_network_section,
    run_quietly,
)
from wsnsim.consensus.user_rules import update_rule
from wsnsim.engine.api.factored import FactoredVector

GEOMETRIC = make_network_section("geometric", 60, radius=0.25)


def count_rounds_to_tolerance(result):
    error = abs(get_states(result) - get_inputs(result).mean()).max(axis=(1, 2))
    return np.argmax(error <= 1e-9 * np.ptp(get_inputs(result)))


@pytest.mark.parametrize("seed", range(5))
def test_chebyshev_needs_a_quarter_of_the_rounds(seed):
    plain, fast = (run_quietly(GEOMETRIC, consensus={"update": kind}, seed=seed) for kind in ("plain", "chebyshev"))
    assert fast.summary["converged"]
    assert plain.summary["rounds"] >= 4 * fast.summary["rounds"]
    assert count_rounds_to_tolerance(plain) >= 4 * count_rounds_to_tolerance(fast) > 0


def test_chebyshev_is_the_polynomial(engine):
    consensus = {"update": "chebyshev", "weights": "uniform", "rounds": 25}
    result = run_quietly(GEOMETRIC, consensus=consensus, engine=engine)
    links = build_adjacency_matrix(result)
    values, vectors = np.linalg.eigh((np.diag(links.sum(axis=1)) - links) / 60)
    domain = values[1], 1.02 * values[-1]
    for degree, actual in enumerate(get_states(result)):
        polynomial = np.polynomial.Chebyshev.basis(degree, domain)
        expected = vectors * (polynomial(values) / polynomial(0)) @ vectors.T @ get_inputs(result)
        np.testing.assert_allclose(actual, expected, atol=1e-11)


@pytest.mark.parametrize(
    "network",
    [make_network_section("complete", 9), make_network_section("line", 1), make_network_section("grid", 900)],
    ids=str,
)
def test_chebyshev_on_other_networks(network):
    assert run_quietly(network, consensus={"update": "chebyshev"}).summary["converged"]


def test_a_run_that_diverges_is_reported_in_strict_json():
    consensus = {"update": "chebyshev", "rounds": 50_000}
    result = run_quietly(make_network_section("ring", 100), consensus=consensus, radio={"loss": 0.3})
    assert not result.summary["converged"]
    assert json.loads(json.dumps(result.summary, allow_nan=False))["metrics"]["error"] is None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "network", [GEOMETRIC, make_network_section("line", 2), make_network_section("star", 15)], ids=str
)
@pytest.mark.parametrize("loss", [0, 0.3, 0.9])
def test_sensors_detect_agreement(network, loss, seed):
    sections = {"radio": {"loss": loss}, "data": {"dimensions": 2}, "seed": seed}
    result = run_quietly(network, consensus={"stop": "distributed"}, **sections)
    assert abs(get_outputs(result) - get_inputs(result).mean(axis=0)).max() <= 1e-9
    assert result.summary["converged"]
    assert list(result.summary["phases"]) == ["stop check", "average"]
    assert list(result.rounds["round"]) == list(range(result.summary["rounds"] + 1))


def test_the_distributed_stop_needs_no_eigenvalue_and_adapts_to_the_inputs(monkeypatch):
    monkeypatch.delattr(np.linalg, "eigvalsh")
    smooth, rough = np.arange(40.0), np.cos(np.pi * 9 * (np.arange(40) + 0.5) / 40)
    slow, fast = (
        run_quietly(make_network_section("line", 40), values=values, consensus={"stop": "distributed"}).summary
        for values in (smooth, rough)
    )
    assert slow["converged"]
    assert fast["converged"]
    assert fast["rounds"] < slow["rounds"] / 10


@pytest.mark.parametrize(
    ("update", "radio", "converged"),
    [
        ("ratio", {"noise": 0.01, "loss": 0.2}, True),
        ("chebyshev", {}, True),
        ("plain", {"noise": 0.01}, False),
        ("chebyshev", {"loss": 0.4}, False),
    ],
)
def test_the_distributed_stop_ends_on_any_radio(update, radio, converged):
    result = run_quietly(GEOMETRIC, consensus={"stop": "distributed", "update": update}, radio=radio)
    assert result.summary["converged"] == converged


@pytest.mark.parametrize("radio", [{}, {"loss": 0.3}], ids=str)
@pytest.mark.parametrize("update", ["ratio", "plain", "chebyshev"])
def test_a_factored_vector_equals_the_dense_one(engine, update, radio):
    def average_dense(sensor):
        return (yield from sensor.average(sensor.reading))

    def average_factored(sensor):
        combination = yield from sensor.average(FactoredVector(sensor.reading, 40, checkpoints=(5, 99)))
        assert list(combination.checkpoint_coefficients) == [5]
        frame = (np.arange(40) // combination.elements_per_frame).clip(max=len(combination.coefficients) - 1)
        snapshots = combination.coefficients, combination.checkpoint_coefficients[5]
        return [(coefficients[frame] * np.array(combination.sources).T).sum(axis=1) for coefficients in snapshots]

    def run_protocol(protocol, rounds):
        sections = {"radio": radio, "data": {"dimensions": 40}, "engine": engine}
        consensus = {"update": update, "rounds": rounds}
        return run_quietly(make_network_section("geometric", 6, radius=0.6), protocol, consensus=consensus, **sections)

    factored = run_protocol(average_factored, 25)
    dense, early = run_protocol(average_dense, 25), run_protocol(average_dense, 5)
    np.testing.assert_allclose(get_outputs(factored), np.hstack([get_outputs(dense), get_outputs(early)]), 1e-9)
    for name in (*COUNTS, "time_s", "energy_j"):
        assert factored.summary[name] == pytest.approx(dense.summary[name], rel=1e-12)


def register_counting_rule():
    """Return the consensus section of a rule that counts calls of `hear`, plus 0.001 times the received sum."""

    def hear(accumulator, value, received, weight, is_received, link_state):
        return accumulator + 1 + is_received * received / 1000, link_state

    update_rule(
        "counting", hear=hear, update=lambda value, memory, accumulator, outgoing_weight, gain: (accumulator, memory)
    )
    return {"update": "counting", "rounds": 1}


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("radio", [{}, {"loss": 0.5}], ids=str)
def test_hear_is_called_once_per_neighbor(radio, dimensions):
    data = {"dimensions": dimensions}
    result = run_quietly(GEOMETRIC, radio=radio, data=data, consensus=register_counting_rule())
    assert (build_adjacency_matrix(result).sum(axis=1) == get_outputs(result).round().T).all()


@pytest.mark.parametrize("radio", [{}, {"loss": 0.01}], ids=str)
@pytest.mark.parametrize("engine", ["auto", "events"])
def test_a_neighbor_outside_a_call_neither_sends_nor_relays(engine, radio):
    def average_and_maximize(sensor):
        if sensor.id != "b":
            count = yield from sensor.average(0.0)
            return count, (yield from sensor.maximum(9.0 if sensor.id == "a" else 1.0))

    edges = [["a", "b"], ["b", "c"], ["c", "d"], ["d", "c"]]
    network = {"kind": "edges", "edges": edges, "directed": True, "disconnected": "keep"}
    consensus = register_counting_rule() | {"spread_rounds": 5}
    result = run_quietly(network, average_and_maximize, radio=radio, engine=engine, consensus=consensus)
    assert get_outputs(result)[[0, 2, 3]].tolist() == [[0, 9], [1, 1], [1, 1]]


def test_a_cached_rule_still_runs_after_its_file_is_renamed(tmp_path):
    scenario = {"network": make_network_section("ring", 9), "protocol": "average"}
    (tmp_path / "s.yaml").write_text(json.dumps(scenario | {"consensus": {"update": "trimmed"}}))
    for name in ("first.py", "second.py"):
        shutil.copy(ROOT / "scenarios" / "trimmed.py", tmp_path / name)
        arguments = "-m", "wsnsim", "run", "s.yaml", "--plugin", name, "--no-plots", "--force"
        process = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr


def test_a_rule_can_allocate():
    def hear(accumulator, value, received, weight, is_received, link_state):
        return accumulator + is_received * weight * (received - value), link_state

    def update(value, memory, accumulator, outgoing_weight, gain):
        return np.array([value, accumulator]).sum(), memory

    update_rule("allocating", hear=hear, update=update)
    allocating, plain = (run_quietly(GEOMETRIC, consensus={"update": name}) for name in ("allocating", "plain"))
    np.testing.assert_allclose(get_outputs(allocating), get_outputs(plain), 0, 1e-14)


def test_the_bundled_trimmed_mean_tolerates_a_byzantine_sensor():
    def run_trimmed(**settings):
        path = ROOT / "scenarios" / "trimmed.yaml"
        return wsnsim.run(path, plugins=[path.with_suffix(".py")], settings=settings)

    result = run_trimmed()
    is_honest = ~result.sensors["byzantine"].to_numpy()
    outputs = get_outputs(result).ravel()
    assert np.ptp(outputs[is_honest]) < 1e-6
    assert get_inputs(result)[is_honest].min() < outputs[is_honest][0] < get_inputs(result)[is_honest].max()
    assert result.summary["converged"] is True
    assert_same_run(result, run_trimmed(engine="events"))


@pytest.mark.parametrize("radio", [{}, {"loss": 0.3}], ids=str)
def test_a_rule_visits_each_link_once_with_its_current_closure(engine, radio):
    def run_counting(increment):
        def hear(accumulator, value, received, weight, is_received, link_state):
            return accumulator + increment * is_received, link_state

        def update(value, memory, accumulator, outgoing_weight, gain):
            return value + accumulator, memory

        update_rule("counting", hear=hear, update=update)
        consensus = {"update": "counting", "rounds": 9}
        return run_quietly(
            make_network_section("star", 6), values=[7] * 6, consensus=consensus, radio=radio, engine=engine
        )

    for increment in (1, 2) if radio else (1,):
        table = run_counting(increment).sensors
        assert list(table["output_0"]) == list(7 + increment * table["messages_received"])


def test_an_invalid_rule_is_reported():
    def hear(accumulator, value, received, weight, is_received, link_state):
        return accumulator + json.loads("1"), link_state

    def update(value, memory, accumulator, outgoing_weight, gain):
        return value, memory

    with pytest.raises(wsnsim.InputError, match="hear must be a function of"):
        update_rule("faulty", hear=update, update=update)
    with pytest.raises(wsnsim.InputError, match="built-in"):
        update_rule("plain", hear=hear, update=update)
    update_rule("faulty", hear=hear, update=update)
    with pytest.raises(wsnsim.RunError, match=r"cannot be compiled: .*loads.*test_updates\.py"):
        run_quietly(make_network_section("ring", 4), consensus={"update": "faulty"})
