"""Users' own protocols: what a sensor can call, and how its errors are reported."""

import contextlib

import numpy as np
import pytest

import wsnsim
from tests.helpers import get_outputs, get_states, make_network_section, run_quietly

RING = make_network_section("ring", 6)


def test_exchange_gives_each_neighbors_payload_by_id():
    def protocol(sensor):
        received = yield from sensor.exchange(None if sensor.id == "c" else sensor.id.upper())
        return ",".join(f"{sender}={text}" for sender, text in received.items())

    result = run_quietly({"kind": "edges", "edges": [["b", "a"], ["b", "c"], ["b", "d"]]}, protocol)
    assert list(result.sensors["output_0"]) == ["b=B", "a=A,d=D", "b=B", "b=B"]
    assert (result.summary["messages_sent"], result.summary["messages_received"]) == (3, 5)


def test_parameters_come_from_the_scenario_and_are_checked():
    @wsnsim.protocol("scaled")
    def scale_id(sensor, factor: float, shift=0, seen: list[int] = [1]):  # noqa: B006
        seen.append(sensor.id)
        return sensor.id * factor + shift, len(seen)

    result = run_quietly(make_network_section("line", 2), {"kind": "scaled", "factor": 3, "shift": 0.5})
    assert get_outputs(result).tolist() == [[0.5, 2], [3.5, 2]]
    with pytest.raises(wsnsim.InputError, match=r"(?s)factor: is required.*did you mean 'shift'"):
        run_quietly(RING, {"kind": "scaled", "shif": 1})
    with pytest.raises(wsnsim.InputError, match="built-in"):
        wsnsim.protocol("hk")


@pytest.mark.parametrize("call", ["exchange", "flood"])
def test_a_receiver_cannot_change_what_others_hold(engine, call):
    def protocol(sensor):
        array = np.array([1.0, 2.0])
        received = yield from getattr(sensor, call)((array,) if sensor.id == 0 else None)
        if sensor.id == 1:
            for attempt in (lambda x: x.fill(9), lambda x: x.setflags(write=True) or x.fill(9)):
                with contextlib.suppress(ValueError):
                    attempt(received[0][0])
        original = array.copy()
        array[:] = 5
        yield from sensor.exchange(None)
        return original if sensor.id == 0 else received[0][0]

    assert get_outputs(run_quietly(make_network_section("star", 3), protocol, engine=engine)).tolist() == [[1, 2]] * 3


@pytest.mark.parametrize("loss", [0, 0.5])
def test_flood_brings_every_payload_to_every_sensor(engine, loss):
    def protocol(sensor):
        by_origin = yield from sensor.flood(bytes([sensor.id]) * 100 * sensor.id or None)
        return dict(by_origin) == {origin: bytes([origin]) * 100 * origin for origin in range(1, 5)}

    result = run_quietly(make_network_section("line", 5), protocol, radio={"loss": loss}, engine=engine)
    assert get_outputs(result).all()
    assert result.summary["converged"]


def test_a_lossless_flood_relays_each_fragment_once(engine):
    def protocol(sensor):
        return len((yield from sensor.flood(1.0)))

    # Round 1: each its own fragment. Round 2: the ends relay one fragment, the middle two in one frame.
    summary = run_quietly(make_network_section("line", 3), protocol, engine=engine).summary
    assert (summary["rounds"], summary["frames_sent"]) == (2, 6)
    assert summary["bytes_sent"] == 7 * (8 + 4) + 6 * 17
    short = run_quietly(make_network_section("line", 3), protocol, engine=engine, consensus={"spread_rounds": 1})
    assert get_outputs(short).ravel().tolist() == [2, 3, 2]
    assert not short.summary["converged"]


def test_calls_keep_shape_and_integers_arrive_exact(engine):
    def protocol(sensor):
        maximum = yield from sensor.maximum(sensor.id)
        mean = yield from sensor.average(np.full((2, 2), sensor.id))
        return type(maximum) is int and maximum == 5, mean.shape == (2, 2), abs(mean - 2.5).max() < 0.01

    assert get_outputs(run_quietly(RING, protocol, radio={"noise": 0.01}, engine=engine)).all()


def test_state_is_what_was_last_sent_and_the_clock_follows_the_airtime():
    def protocol(sensor):
        for step in range(3):
            sensor.phase = "first" if step == 0 else "rest"
            yield from sensor.exchange(None if step == 1 else (step, sensor.id))
        return sensor.now

    result = run_quietly(make_network_section("line", 2), protocol, [7, 8])
    assert get_states(result)[1:].tolist() == [[[0, 0], [0, 1]]] * 2 + [[[2, 0], [2, 1]]]
    assert list(result.rounds["phase"]) == ["start", "first", "rest", "rest"]
    np.testing.assert_allclose(get_outputs(result), (4 * (33 * 32 + 640) + 2 * 352) / 1e6)


def test_a_sensor_that_has_returned_neither_sends_nor_receives():
    def protocol(sensor):
        received = []
        for _ in range(1 + sensor.id):
            received.append(len((yield from sensor.exchange(1.0))))
        return sum(received)

    result = run_quietly(make_network_section("complete", 3), protocol)
    assert get_outputs(result).ravel().tolist() == [2, 3, 3]
    assert list(result.sensors["messages_received"]) == [2, 3, 3]


def test_a_call_waits_for_sensors_that_are_still_exchanging(engine):
    def protocol(sensor):
        for _ in range(sensor.id):
            yield from sensor.exchange(1.0)
        return (yield from sensor.average(sensor.id))

    np.testing.assert_allclose(get_outputs(run_quietly(RING, protocol, engine=engine)), 2.5, atol=1e-8)


def divide_by_zero(sensor):
    for step in range(5):
        yield from sensor.exchange(1 / (abs(step - 3) + abs(sensor.id - 4)))


def mismatch_calls(sensor):
    yield from (sensor.maximum if sensor.id == 2 else sensor.average)(1.0)


def mismatch_shapes(sensor):
    yield from sensor.average(np.zeros(3 if sensor.id else 2))


def return_early(sensor):
    if sensor.id != 5:
        yield from sensor.average(1.0)


def listen_forever(sensor):
    while not (yield from sensor.exchange(None)):
        pass


def exchange_while_others_flood(sensor):
    while sensor.id == 3:
        yield from sensor.exchange(1.0)
    yield from sensor.flood(1.0)


def exchange_forever(sensor):
    while True:
        yield from sensor.exchange(1.0)


def yield_generator(sensor):
    yield sensor.exchange(1.0)


def omit_yield_from(sensor):
    return sensor.exchange(1.0).values()


def send_list(sensor):
    yield from sensor.exchange([1.0])


def average_nan(sensor):
    yield from sensor.average(np.nan if sensor.id == 1 else 0.0)


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (divide_by_zero, r"sensor 4, after round 3: ZeroDivisionError.*test_user_protocols.py:\d+"),
        (mismatch_calls, r"round 0: .* for ever: sensor 2 in maximum.*; sensors 0, 1, 3, 4, 5 in av"),
        (mismatch_shapes, r"sensor 0 in average\(\) of 2 reals; .* of 3 reals"),
        (return_early, "sensor 5 already returned"),
        (listen_forever, "round 50: .*nobody sent anything"),
        (exchange_while_others_flood, r"round 50: .*sensor 3 in exchange\(\); .* in flood"),
        (exchange_forever, "has not ended in 50 rounds"),
        (yield_generator, "sensor 0, after round 0: .*yield from"),
        (omit_yield_from, "`yield from` missing"),
        (send_list, "sensor 0, .* not a list"),
        (average_nan, "sensor 1, after round 0: average.* nan"),
    ],
)
def test_an_invalid_protocol_ends_the_run_with_sensor_round_and_cause(engine, protocol, message):
    with pytest.raises(wsnsim.RunError, match=message):
        run_quietly(RING, protocol, engine=engine, max_rounds=50)


def test_a_returned_dict_is_laid_out_by_key():
    def protocol(sensor):
        return {"low": 0, "high": (8, 9)} if sensor.id else {"high": (6, 7), "low": 1}

    table = run_quietly(make_network_section("line", 2), protocol).sensors.filter(like="output")
    expected = {"output_high_0": [6, 8], "output_high_1": [7, 9], "output_low": [1, 0]}
    assert table.to_dict("list") == expected


@pytest.mark.parametrize("call", ["exchange", "average", "maximum", "flood"])
@pytest.mark.parametrize("continues", [False, True])
def test_a_forgotten_yield_from_is_an_error(call, continues):
    def protocol(sensor):
        getattr(sensor, call)(1.0)
        if continues:
            yield from sensor.exchange(None)

    with pytest.raises(wsnsim.RunError, match=f"{call}.. was called without `yield from`"):
        run_quietly(make_network_section("line", 2), protocol)
