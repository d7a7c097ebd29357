"""Byzantine sensors: what they send in each kind of call, and their exclusion from the evaluation."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import (
    ROOT,
    assert_same_run,
    build_adjacency_matrix,
    get_inputs,
    get_outputs,
    make_network_section,
    run_quietly,
)
from wsnsim.errors import InputError

RING, PATH = make_network_section("ring", 7), {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 3], [3, 4]]}
VALUES = [103.0, 101.0, 104.0, 101.5, 105.0, 109.0, 102.0]
BYZANTINE = [{"sensor": 2, "value": 120.0}]
IS_HONEST = np.arange(7) != 2
TRIMMED = ROOT / "scenarios" / "trimmed.yaml"


def mix_on_ring(states, round_count, weight=1 / 3):
    """Return `states` after `round_count` rounds on `RING`, in which sensor 2 sends 120."""
    states = np.array(states)
    for _ in range(round_count):
        states[2] = 120.0
        states = states + weight * (np.roll(states, 1, axis=0) + np.roll(states, -1, axis=0) - 2 * states)
    return states


def test_exchange_and_send_forge_only_real_numbers():
    received = {}

    def program(sensor):
        payload = (1.5, 7, "text", np.array([1.0, 2.0], np.float32), np.array([3]))
        inbox = yield from sensor.exchange(payload)
        if sensor.id in (0, 2):
            yield from sensor.send(payload, to=1, ack=True)
        elif sensor.id == 1:
            received["exchange"] = inbox
            received["send"] = dict([(yield from sensor.receive()), (yield from sensor.receive())])

    run_quietly(RING, program, byzantine=BYZANTINE)
    for inbox in received.values():
        assert [np.asarray(item).tolist() for item in inbox[0]] == [1.5, 7, "text", [1, 2], [3]]
        assert [np.asarray(item).tolist() for item in inbox[2]] == [120, 7, "text", [120, 120], [3]]
    assert len(received) == 2


@pytest.mark.parametrize("update", ["plain", "ratio"])
def test_average_equals_a_matrix_loop_and_reports_the_miss(engine, update):
    values = np.add.outer(VALUES, np.arange(17.0) / 10)  # Two frames, with paired and single columns.
    consensus = {"update": update, "rounds": 9, "weights": "metropolis", "range": [100, 112]}
    result = run_quietly(RING, values=values.tolist(), byzantine=BYZANTINE, consensus=consensus, engine=engine)
    expected = mix_on_ring(values, 9)[IS_HONEST]
    error = abs(expected - values[IS_HONEST].mean(axis=0)).max()
    assert get_outputs(result)[IS_HONEST] == pytest.approx(expected, abs=1e-9)
    assert np.isnan(get_outputs(result)[2]).all()
    assert result.sensors["byzantine"].tolist() == (~IS_HONEST).tolist()
    assert result.summary["converged"] is False
    assert "Byzantine" in result.summary["shortfalls"][0]
    assert result.summary["metrics"] == pytest.approx({"error": error})
    assert result.rounds["error"].iloc[-1] == pytest.approx(error)
    disagreement = [np.ptp(mix_on_ring(values, count)[IS_HONEST], axis=0).max() for count in range(10)]
    assert result.rounds["disagreement"].tolist() == pytest.approx(disagreement)


def test_an_average_converges_if_the_forged_value_is_the_honest_mean():
    mean = float(np.array(VALUES)[IS_HONEST].mean())
    result = run_quietly(RING, values=VALUES, byzantine=[{"sensor": 2, "value": mean}], consensus={"rounds": 400})
    assert result.summary["converged"] is True


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"loss": 0.2}},
        {"radio": {"loss": 0.2}, "failures": [{"sensor": 5, "at_round": 10}]},
        {"radio": {"loss": 0.2}, "consensus": {"bits": 16, "range": [100, 110], "rounds": 40}},
        {"radio": {"noise": 0.01}, "protocol": "maximum"},
        {"consensus": {"stop": "distributed"}},
    ],
    ids=str,
)
def test_the_engines_agree_and_report_the_miss(sections):
    results = [run_quietly(RING, values=VALUES, byzantine=BYZANTINE, engine=e, **sections) for e in ("auto", "events")]
    assert_same_run(*results)
    assert [result.summary["converged"] for result in results] == [False, False]
    assert np.nanmin(get_outputs(results[0])) > 108


def test_the_engines_agree_on_a_moving_network():
    mobility = {"kind": "random_waypoint", "speed": 1, "update_interval_s": 0.03}
    network = make_network_section("geometric", 20, radius=0.4, mobility=mobility)
    sections = {
        "protocol": {"kind": "average", "method": "consensus"},
        "radio": {"loss": 0.1, "round_period_s": 0.01},
        "consensus": {"rounds": 20},
        "byzantine": [{"fraction": 0.2, "value": 5}],
    }
    assert_same_run(run_quietly(network, **sections), run_quietly(network, engine="events", **sections))


@pytest.mark.parametrize(
    ("value", "expected", "has_converged"), [(50.0, [50, 50, 50, 50], False), (0.0, [4, 4, 9, 9], False)]
)
def test_maximum_passes_only_the_forged_value_through_a_byzantine_sensor(engine, value, expected, has_converged):
    byzantine = [{"sensor": 2, "value": value}]
    result = run_quietly(PATH, "maximum", [4, 1, 30, 2, 9], byzantine=byzantine, engine=engine)
    assert get_outputs(result)[[0, 1, 3, 4], 0].tolist() == expected
    assert result.summary["converged"] is has_converged


def test_maximum_converges_if_a_low_value_separates_nobody(engine):
    result = run_quietly(PATH, "maximum", [30, 1, 4, 2, 9], byzantine=[{"sensor": 0, "value": 0}], engine=engine)
    assert get_outputs(result)[1:, 0].tolist() == [9] * 4
    assert result.summary["converged"] is True


def test_a_maximum_of_integers_is_not_forged(engine):
    result = run_quietly(PATH, lambda sensor: sensor.maximum(sensor.id), byzantine=BYZANTINE, engine=engine)
    assert np.nanmin(get_outputs(result).astype(float)) == np.nanmax(get_outputs(result).astype(float)) == 4


def test_flood_forges_the_payloads_that_a_byzantine_sensor_relays(engine):
    received = {}

    def program(sensor):
        received[sensor.id] = list((yield from sensor.flood((sensor.id, sensor.id + 0.5))).values())

    result = run_quietly(PATH, program, byzantine=BYZANTINE, engine=engine)
    assert received[0] == [(0, 0.5), (1, 1.5), (2, 120), (3, 120), (4, 120)]
    assert received[4] == [(0, 120), (1, 120), (2, 120), (3, 3.5), (4, 4.5)]
    assert result.summary["converged"] is False


def keep_mixed(state, mixed):
    state[:] = mixed


def test_iterate_equals_a_matrix_loop(engine):
    def program(sensor):
        return sensor.iterate(keep_mixed, sensor.reading, 6)

    consensus = {"weights": "metropolis"}
    result = run_quietly(RING, program, VALUES, byzantine=BYZANTINE, consensus=consensus, engine=engine)
    expected = mix_on_ring(VALUES, 6)[IS_HONEST]
    assert get_outputs(result)[IS_HONEST, 0] == pytest.approx(expected)
    assert result.rounds["disagreement"].iloc[-1] == pytest.approx(np.ptp(expected))


@pytest.mark.parametrize("has_reports", [False, True])
def test_snapshot_and_disagreement_have_only_honest_sensors(has_reports):
    snapshots = []

    def compute_metrics(snapshot):
        snapshots.append(snapshot)
        return {"converged": bool((snapshot.states == snapshot.readings).all())}

    @wsnsim.protocol("repeat_reading", metrics=compute_metrics)
    def repeat_reading(sensor):
        yield from sensor.exchange(sensor.reading)
        if has_reports:
            sensor.report(sensor.reading + 1000 * (sensor.id == 2))
        return np.nan if sensor.id == 2 else 0.0

    result = run_quietly(RING, "repeat_reading", VALUES, byzantine=BYZANTINE)
    assert result.summary["converged"] is True
    assert result.rounds["disagreement"].tolist() == [8, 8]
    assert [(s.ids.tolist(), len(s.alive)) for s in snapshots] == [([0, 1, 3, 4, 5, 6], 6)] * 2


def test_the_bundled_trimmed_mean_equals_a_plain_loop_and_converges(engine):
    result = wsnsim.run(TRIMMED, plugins=[TRIMMED.with_suffix(".py")], settings={"radio.loss": 0, "engine": engine})
    states, is_linked = get_inputs(result).ravel().copy(), build_adjacency_matrix(result) > 0
    for _ in range(60):
        states[11] = 1000
        states = np.array([np.mean([x, *sorted(states[row])[1:-1]]) for x, row in zip(states, is_linked, strict=True)])
    assert get_outputs(result)[:11, 0] == pytest.approx(states[:11])
    assert result.summary["converged"] is True


@pytest.mark.parametrize(
    "settings", [{"consensus.rounds": 2}, {"byzantine": [{"fraction": 0.3, "value": 1000}], "consensus.rounds": 999}]
)
def test_a_user_rule_misses_without_agreement_or_outside_the_honest_range(settings):
    with pytest.warns(wsnsim.NotConvergedWarning, match="one value within the range"):
        wsnsim.run(TRIMMED, plugins=[TRIMMED.with_suffix(".py")], settings=settings)


def test_a_fraction_is_drawn_independently_of_failures():
    result = run_quietly(
        make_network_section("ring", 200),
        lambda sensor: sensor.exchange(1.0),
        byzantine=[{"fraction": 0.5, "value": 0}],
        failures=[{"fraction": 0.5, "at_round": 0}],
    )
    assert result.sensors["byzantine"].sum() == 100
    assert 35 < (result.sensors["byzantine"] & result.sensors["alive"]).sum() < 65


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"byzantine": [{"sensor": 9, "value": 1}]}, "has no sensor 9"),
        ({"byzantine": BYZANTINE * 2}, "listed twice"),
        ({"byzantine": [{"sensor": 1}]}, "value"),
        ({"byzantine": [{"sensor": 1, "value": float("nan")}]}, "value"),
        ({"byzantine": [{"fraction": 1, "value": 1}]}, "no honest sensor"),
        ({"byzantine": BYZANTINE, "protocol": {"kind": "average", "method": "tree"}}, "does not model byzantine"),
    ],
)
def test_invalid_scenarios_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        run_quietly(RING, **sections)


def test_forged_messages_reach_every_tile_of_a_large_network():
    network = make_network_section("geometric", 12_000, degree=12, disconnected="keep")
    consensus = {"update": "plain", "weights": "uniform", "rounds": 6}
    result = run_quietly(network, byzantine=[{"fraction": 0.01, "value": 1e4}], consensus=consensus)
    is_byzantine, states = result.sensors["byzantine"].to_numpy(), get_inputs(result).ravel().copy()
    source, target = result.table("links")[["source", "target"]].to_numpy().T
    for _ in range(6):
        states[is_byzantine] = 1e4
        states += np.bincount(target, states[source] - states[target], 12_000) / 12_000
    assert get_outputs(result)[~is_byzantine, 0] == pytest.approx(states[~is_byzantine], abs=1e-9)
