"""Integer simulated time, and the order of simultaneous events."""

import numpy as np
import pytest

from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim.clock import convert_to_ns

PAIR = make_network_section("line", 2)
BYTE_FRAME_US = 18 * 32
"""The airtime of one byte of payload and 17 of overhead."""
both_macs = pytest.mark.parametrize("mac", ["tdma", "csma"])


def test_decimal_seconds_convert_exactly():
    rng = np.random.default_rng(0)
    for digits, exponent in rng.integers([10**15, 10], size=(2000, 2)):
        expected_ns = int(digits) * 10 ** int(exponent)
        assert convert_to_ns(expected_ns / 10**9) == expected_ns


@pytest.mark.parametrize(
    ("count", "period_s", "total_s"),
    [(3, 0.1, 0.3), (3, 1 / 3, 1), (3, 2 / 3, 2), (70, 1 / 7, 10), (3, 1e14, 3e14)],
)
def test_repeated_sleeps_end_with_one_sleep_of_their_sum(count, period_s, total_s):
    def protocol(sensor):
        for seconds in [period_s] * count if sensor.id else [total_s]:
            yield from sensor.sleep(seconds)
        woke_s = sensor.now
        if sensor.id == 0:
            return woke_s, (yield from sensor.send(b"x"))
        return woke_s, (yield from sensor.receive(timeout=1)) is not None

    result = run_quietly(PAIR, protocol)
    assert get_outputs(result).tolist() == [[total_s, 1], [total_s, 1]]
    assert result.sensors["sleep_s"].tolist() == [total_s, total_s]
    assert result.sensors["receive_s"].tolist() == [0, 0.000576]
    assert result.sensors["listen_s"].tolist() == [0, 0]


def test_a_positive_duration_advances_the_clock():
    def protocol(sensor):
        yield from sensor.sleep(1e-15)
        yield from sensor.receive(1e-300)
        yield from sensor.sleep(0)
        return sensor.now

    result = run_quietly(PAIR, protocol)
    assert get_outputs(result).tolist() == [[2e-9], [2e-9]]
    assert result.sensors[["listen_s", "sleep_s"]].to_numpy().tolist() == [[1e-9, 1e-9]] * 2


@both_macs
def test_recorded_times_are_integer_microseconds_after_many_rounds(mac):
    def protocol(sensor):
        for phase in "ab" * 50:
            sensor.phase = phase
            yield from sensor.exchange(1.0)
        yield from sensor.sleep(0.1)
        yield from sensor.average(1.0)
        return sensor.now

    result = run_quietly(PAIR, protocol, radio={"mac": mac}, consensus={"rounds": 300})
    phase_times = [phase["time_s"] for phase in result.summary["phases"].values()]
    state_times = result.sensors[["transmit_s", "receive_s", "listen_s", "sleep_s"]].to_numpy()
    for time_s in [*result.rounds["time_s"], *phase_times, *state_times.ravel()]:
        assert time_s == round(time_s * 1e6) / 1e6
    assert get_outputs(result).ravel().tolist() == [result.summary["time_s"]] * 2


def split_duration(rng, total_us):
    """Return up to five random durations in seconds, whose decimal sum is `total_us`."""
    bounds = np.unique([0, total_us, *rng.integers(total_us, size=4)])
    return (np.diff(bounds) / 1e6).tolist()


@both_macs
@pytest.mark.parametrize("seed", range(8))
def test_simultaneous_events_follow_the_documented_order(mac, seed):
    rng = np.random.default_rng(seed)
    send_us = int(rng.integers(1_000, 10**8))

    def run_receiver(sleeps_s, timeout_s, failure_s=None):
        """Return the message's arrival time; None on a timeout; "failed" if the receiver did."""
        outcomes = ["failed"]

        def protocol(sensor):
            for seconds in sleeps_s if sensor.id else [send_us / 1e6]:
                yield from sensor.sleep(seconds)
            if sensor.id == 0:
                yield from sensor.send(b"x")
            else:
                message = yield from sensor.receive(timeout_s)
                outcomes.append(message and sensor.now)

        failures = [{"sensor": 1, "at_s": failure_s}] if failure_s else []
        run_quietly(PAIR, protocol, seed=seed, radio={"mac": mac}, failures=failures)
        return outcomes[-1]

    end_s = run_receiver([], None)
    end_us = round(end_s * 1e6)
    start_us = end_us - BYTE_FRAME_US
    assert start_us == send_us or mac == "csma"

    # A timer expires before a frame starts.
    sleeps_s = split_duration(rng, start_us)
    assert run_receiver(sleeps_s, 1) == end_s
    assert run_receiver([*sleeps_s, 1e-9], 1) is None
    # A frame ends before a timer expires.
    *sleeps_s, timeout_s = *split_duration(rng, send_us), (end_us - send_us) / 1e6
    assert run_receiver(sleeps_s, timeout_s) == end_s
    assert run_receiver(sleeps_s, timeout_s - 1e-9) is None
    # A frame ends before a sensor fails.
    assert run_receiver(sleeps_s, 1, end_s) == end_s
    assert run_receiver(sleeps_s, 1, end_s - 1e-9) == "failed"
    # A sensor fails before its timer expires.
    assert run_receiver(sleeps_s, 0, send_us / 1e6) == "failed"
    assert run_receiver(sleeps_s, 0, send_us / 1e6 + 1e-9) is None


@both_macs
def test_simultaneous_timers_expire_in_order_of_id(mac):
    woken_ids = []

    def protocol(sensor):
        for seconds in split_duration(sensor.rng, 700_000):
            yield from sensor.sleep(seconds)
        woken_ids.append(sensor.id)

    run_quietly(make_network_section("ring", 20), protocol, radio={"mac": mac})
    assert woken_ids == list(range(20))


@pytest.mark.parametrize(("payload_bytes", "spacing_us"), [(7, 192), (8, 640)])
def test_tdma_frames_are_separated_by_the_inter_frame_spacing(payload_bytes, spacing_us):
    def protocol(sensor):
        if sensor.id:
            yield from sensor.receive()
        yield from sensor.send(bytes(payload_bytes))
        return sensor.now

    airtime_us = 32 * (17 + payload_bytes)
    expected = [airtime_us / 1e6, (2 * airtime_us + spacing_us) / 1e6]
    assert get_outputs(run_quietly(PAIR, protocol)).ravel().tolist() == expected
