"""Users' metrics, the built-in `error` per round, and `log()`."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import build_adjacency_matrix, get_inputs, make_network_section, run_quietly

NETWORK = make_network_section("geometric", 15, degree=6)


def compute_error(snapshot):
    return {"error": abs(snapshot.states - snapshot.readings.mean(axis=0)).max()}


def smooth(sensor, round_count: int = 40):
    x = float(sensor.reading[0])
    for _ in range(round_count):
        received = yield from sensor.exchange(x)
        x += sum(sensor.weights[sender] * (value - x) for sender, value in received.items())
        sensor.report(x)
        sensor.log(received_count=len(received), x=x)
    return x


def average_reading(sensor):
    return (yield from sensor.average(sensor.reading))


def run_with_metrics(metrics, program=smooth, **sections):
    wsnsim.protocol("measured", metrics=metrics)(program)
    return run_quietly(NETWORK, "measured", **sections)


def compute_matrix_errors(result, round_count):
    links, x = build_adjacency_matrix(result), get_inputs(result)
    weights = links / (1 + np.maximum.outer(links.sum(axis=1), links.sum(axis=1)))
    weights += np.diag(1 - weights.sum(axis=1))
    return [abs(np.linalg.matrix_power(weights, t) @ x - x.mean()).max() for t in range(round_count + 1)]


@pytest.mark.parametrize("program", [smooth, average_reading, None])
def test_the_error_curve_is_that_of_the_matrix_power(engine, program):
    sections = {"engine": engine, "consensus": {"rounds": 40}}
    result = run_with_metrics(compute_error, program, **sections) if program else run_quietly(NETWORK, **sections)
    expected = compute_matrix_errors(result, 40)
    np.testing.assert_allclose(result.rounds["error"], expected, rtol=0, atol=1e-12)
    assert result.summary["metrics"]["error"] == pytest.approx(expected[-1], abs=1e-12)


@pytest.mark.parametrize("program", [smooth, average_reading])
def test_the_snapshot_describes_each_recorded_round(program):
    def describe_round(snapshot):
        return {"count": snapshot.alive.sum(), "index": snapshot.round, "seconds": snapshot.time_s}

    sections = {"failures": [{"sensor": 3, "at_round": 10}], "record": {"every": 3}, "consensus": {"rounds": 40}}
    rounds = run_with_metrics(describe_round, program, **sections).rounds
    assert rounds["index"].tolist() == rounds["round"].tolist() == [*range(0, 40, 3), 40]
    assert rounds["count"].tolist() == (15 - (rounds["round"] >= 10)).tolist()
    assert rounds["seconds"].equals(rounds["time_s"])


@pytest.mark.parametrize(("threshold", "expected"), [(1, True), (0, False)])
def test_a_metric_named_converged_sets_the_result(threshold, expected):
    def check_error(snapshot):
        return {"converged": compute_error(snapshot)["error"] < threshold, "limit": snapshot.parameters["round_count"]}

    summary = run_with_metrics(check_error).summary
    assert (summary["converged"], summary["metrics"]) == (expected, {"limit": 40})


def overwrite_states(snapshot):
    snapshot.states[0] = 0


def overwrite_round(snapshot):
    snapshot.round = 0


def overwrite_parameters(snapshot):
    snapshot.parameters["round_count"] = 0


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda snapshot: {"ratio": 1 / (3 - snapshot.round)}, "after round 3: ZeroDivisionError"),
        (lambda snapshot: 1.0, "must return a dict of numbers"),
        (lambda snapshot: {"error": "small"}, "'error' must be one real number, not 'small'"),
        (lambda snapshot: {"error": None}, "'error' must be one real number, not None"),
        (lambda snapshot: {"error": snapshot.states}, "'error' must be one real number, not array"),
        (lambda snapshot: {"converged": 0.5}, "'converged' must be True or False"),
        (lambda snapshot: {"bytes_sent": 1}, "'bytes_sent' is the name of a built-in column"),
        (lambda snapshot: {"../x": 1}, "a name has letters"),
        (overwrite_states, "read-only"),
        (overwrite_round, "FrozenInstanceError"),
        (overwrite_parameters, "does not support item assignment"),
    ],
)
def test_invalid_metrics_fail_the_run_with_the_line(metrics, message):
    with pytest.raises(wsnsim.RunError, match=rf"(?s){message}.*test_metrics.py:\d+"):
        run_with_metrics(metrics)


def test_logs_and_metrics_are_stored(tmp_path):
    wsnsim.protocol("measured", metrics=compute_error)(smooth)
    result = wsnsim.run({"network": NETWORK, "protocol": "measured"}, tmp_path / "result", plots=False)
    logs = wsnsim.load(tmp_path / "result").logs
    assert logs.equals(result.logs)
    assert list(logs) == ["round", "time_s", "id", "name", "value"]
    counts = logs[logs["name"] == "received_count"].pivot(index="round", columns="id", values="value")
    np.testing.assert_array_equal(counts, np.tile(build_adjacency_matrix(result).sum(axis=1), (40, 1)))
    assert logs["time_s"].tolist() == result.rounds["time_s"][logs["round"]].tolist()


def test_log_takes_only_numbers():
    with pytest.raises(wsnsim.RunError, match=r"log\(\) takes one real number for each name, not note='hi'"):
        run_quietly(NETWORK, lambda sensor: sensor.log(note="hi"))


@pytest.mark.parametrize(
    "protocol", ["maximum", "size", {"kind": "hk", "epsilon": 0.2}, {"kind": "kmeans", "clusters": 2}]
)
def test_built_in_errors_fall_to_zero(protocol):
    errors = run_quietly(NETWORK, protocol).rounds["error"].dropna()
    assert errors.iloc[0] > 0.01
    assert errors.iloc[-1] < 1e-6
