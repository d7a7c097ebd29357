"""`send`, `receive` and `sleep`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wsnsim
from tests.helpers import ROOT, get_inputs, get_outputs, get_states, make_network_section, run_quietly
from wsnsim.errors import RunError
from wsnsim.protocols import plugins

PAIR = make_network_section("line", 2)
FLOAT_S = 25 * 32e-6
LIFS_S = 640e-6
CHIP = {"volts": 2, "transmit_ma": 30, "receive_ma": 20, "listen_ma": 10, "sleep_ma": 1}
both_macs = pytest.mark.parametrize("mac", ["tdma", "csma"])


def drain_inbox(sensor, timeout=1.0):
    messages = []
    while message := (yield from sensor.receive(timeout)):
        messages.append(message)
    return messages


def test_a_timeout_swallows_no_message():
    log = []

    def protocol(sensor):
        for number, send_time_s in enumerate([2 - FLOAT_S, 2.5, 3.5, 4.5] if sensor.id == 0 else []):
            yield from sensor.sleep(send_time_s - sensor.now)
            yield from sensor.send(number)
        while sensor.id == 1 and sensor.now < 5:
            log.append(((yield from sensor.receive(timeout=1)), sensor.now))

    run_quietly(PAIR, protocol)
    assert [message for message, _ in log if message] == [(0, 0), (0, 1), (0, 2), (0, 3)]
    assert log[:2] == [(None, 1), ((0, 0), 2)]
    arrivals = [time for message, time in log if message]
    np.testing.assert_allclose(arrivals, [2, 2.5 + FLOAT_S, 3.5 + FLOAT_S, 4.5 + FLOAT_S])


@both_macs
def test_a_unicast_occupies_every_neighbor_and_is_delivered_to_one(mac):
    def protocol(sensor):
        if sensor.id == 0:
            yield from sensor.send(1.0, to=2)
        return len((yield from drain_inbox(sensor)))

    result = run_quietly(make_network_section("complete", 4), protocol, radio={"mac": mac})
    assert list(get_outputs(result).ravel()) == [0, 0, 1, 0]
    assert (result.summary["frames_received"], result.summary["frames_lost"]) == (1, 0)
    np.testing.assert_allclose(result.sensors["receive_s"], [0, FLOAT_S, FLOAT_S, FLOAT_S])


def test_time_and_energy_by_hand():
    def protocol(sensor):
        yield from sensor.sleep([1, 0.5, 3][sensor.id])
        if sensor.id == 0:
            yield from sensor.send(bytes(117))
        elif sensor.id == 1:
            yield from sensor.receive()
            yield from sensor.receive(timeout=0.25)

    result = run_quietly(make_network_section("complete", 3), protocol, radio={"chip": CHIP})
    airtime_s = 151 * 32e-6
    milliamp_s = [30 * airtime_s + 3 - airtime_s, 20 * airtime_s + 10 * 0.75 + 2.25 - airtime_s, 3]
    # Between the two fragments, the sender and the receiver listen instead of sleeping.
    milliamp_s = np.add(milliamp_s, [9 * LIFS_S, 9 * LIFS_S, 0])
    np.testing.assert_allclose(result.sensors["energy_j"], 2e-3 * milliamp_s)
    summary = result.summary
    assert summary["energy_j"] == pytest.approx(2e-3 * sum(milliamp_s))
    assert (summary["time_s"], summary["bytes_sent"], summary["lost_asleep"]) == (3, 151, 2)


@both_macs
@pytest.mark.parametrize("sleep_window", [(0, 2), (0, 1.003), (1.003, 1e-6)])
def test_a_radio_that_sleeps_through_any_of_a_frame_misses_it(mac, sleep_window):
    def protocol(sensor):
        if sensor.id == 0:
            yield from sensor.sleep(1)
            yield from sensor.send(bytes(116))
            return 0
        yield from sensor.receive(sleep_window[0])
        yield from sensor.sleep(sleep_window[1])
        return len((yield from drain_inbox(sensor, 5)))

    result = run_quietly(PAIR, protocol, radio={"mac": mac})
    assert not get_outputs(result).any()
    assert result.summary["lost_asleep"] == result.summary["frames_lost"] == 1


def test_without_collisions_frames_wait_only_for_those_that_they_could_meet():
    def protocol(sensor):
        yield from sensor.send(1.0)
        return sensor.now, len((yield from drain_inbox(sensor)))

    sent_s, received = get_outputs(run_quietly(make_network_section("ring", 30), protocol)).T
    np.testing.assert_allclose(sent_s, FLOAT_S + (FLOAT_S + LIFS_S) * (np.arange(30) % 3))
    assert (received == 2).all()


def test_single_frames_contend_as_those_of_a_round_do():
    def protocol(sensor):
        sent_count = 0
        for trial in range(300):
            while sensor.now < trial:
                yield from sensor.receive(trial - sensor.now)
            if sensor.id:
                sent_count += yield from sensor.send(bytes(100))
        yield from drain_inbox(sensor)
        return sent_count

    result = run_quietly(make_network_section("complete", 11), protocol, radio={"mac": "csma"})
    # ns-3 gives 0.517 and 0.260 for ten senders of 100 bytes.
    assert result.sensors["messages_received"][0] / 3000 == pytest.approx(0.517, abs=0.025)
    assert 1 - result.summary["frames_sent"] / 3000 == pytest.approx(0.260, abs=0.025)
    assert get_outputs(result).sum() == result.summary["frames_sent"]


@both_macs
def test_loss_bursts_and_noise_are_as_configured(mac):
    payloads = []

    def protocol(sensor):
        for number in range(6000 * (sensor.id == 0)):
            yield from sensor.send((number, 0.0))
        payloads.extend(message.payload for message in (yield from drain_inbox(sensor)))

    run_quietly(PAIR, protocol, radio={"mac": mac, "loss": 0.3, "burst": 3, "noise": 2})
    numbers, noise = np.array(payloads).T
    gaps = np.diff(numbers) - 1
    assert len(payloads) / 6000 == pytest.approx(0.7, abs=0.04)
    assert gaps[gaps > 0].mean() == pytest.approx(3, abs=0.35)
    assert noise.std() == pytest.approx(2, abs=0.1)


@both_macs
def test_a_reply_against_a_one_way_link_reaches_nobody(mac):
    def protocol(sensor):
        yield from sensor.receive(timeout=0.1 * sensor.id)
        yield from sensor.send(1.0, to=(sensor.id - 1) % 3)
        return len((yield from drain_inbox(sensor)))

    cycle = {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 0]], "directed": True}
    result = run_quietly(cycle, protocol, radio={"mac": mac})
    assert not get_outputs(result).any()
    assert (result.summary["frames_sent"], result.summary["frames_lost"]) == (3, 0)


def test_a_message_needs_all_its_fragments():
    def protocol(sensor):
        for _ in range(2000 * (sensor.id == 0)):
            yield from sensor.send(bytes(300))
        yield from drain_inbox(sensor)

    summary = run_quietly(PAIR, protocol, radio={"loss": 0.2}).summary
    assert summary["messages_received"] / 2000 == pytest.approx(0.8**3, abs=0.04)


def test_calls_mix_with_rounds_and_a_pause_is_no_round():
    def protocol(sensor):
        for _ in range(3):
            received = yield from sensor.exchange(1.0)
            yield from sensor.sleep(10 * sensor.id)
        before = sensor.now
        mean = yield from sensor.average(sensor.id)
        yield from sensor.send(2.0)
        return len(received), before, mean, (yield from sensor.receive()).payload

    result = run_quietly(PAIR, protocol, consensus={"rounds": 40})
    round_s = 2 * (FLOAT_S + LIFS_S)
    expected = [[1, 20 + 3 * round_s, 0.5, 2], [1, 30 + 3 * round_s, 0.5, 2]]
    np.testing.assert_allclose(get_outputs(result), expected)
    assert list(result.rounds["round"]) == list(range(3 + 40 + 1 + 1))
    assert result.rounds["time_s"][1] == pytest.approx(round_s)
    phases = result.summary["phases"].values()
    assert sum(phase["time_s"] for phase in phases) == pytest.approx(result.summary["time_s"])


@both_macs
def test_batteries_run_out_and_failures_come_on_time(mac):
    def protocol(sensor):
        yield from sensor.sleep(100 if sensor.id == 1 else 0)
        yield from sensor.receive(timeout=50)
        return 1

    radio = {"mac": mac, "chip": CHIP, "battery_j": 0.1}
    result = run_quietly(make_network_section("line", 3), protocol, radio=radio, failures=[{"sensor": 2, "at_s": 1.5}])
    np.testing.assert_allclose(result.sensors["died_s"], [5, 50, 1.5], atol=1.1e-3)
    assert result.summary["died"] == [2, 0, 1]
    assert result.summary["lifetime_s"] == pytest.approx(5, abs=1.1e-3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(["tdma", "csma"]), st.sampled_from([0, 0.3]))
def test_the_counters_of_any_protocol_are_consistent(seed, mac, loss):
    def protocol(sensor):
        read_count, rng = 0, sensor.rng
        for _ in range(rng.integers(30)):
            match rng.integers(4):
                case 0:
                    yield from sensor.sleep(rng.exponential(0.003))
                case 1:
                    yield from sensor.send(bytes(rng.integers(300)))
                case 2:
                    yield from sensor.send(1.0, to=(sensor.id + 1) % 6)
                case 3:
                    read_count += bool((yield from sensor.receive(rng.exponential(0.01))))
        return read_count

    radio = {"mac": mac, "loss": loss, "battery_j": 0.004}
    failures = [{"sensor": 1, "at_s": 0.01}, {"sensor": 3, "at_round": 2}]
    result = run_quietly(make_network_section("ring", 6), protocol, seed=seed, radio=radio, failures=failures)
    summary, sensors = result.summary, result.sensors
    lost = {name: count for name, count in summary.items() if name.startswith("lost_")}
    assert min(lost.values()) >= 0
    assert loss or not lost["lost_channel"]
    assert sensors["transmit_s"].sum() == pytest.approx(summary["bytes_sent"] * 32e-6)
    assert sensors[["transmit_s", "receive_s", "listen_s", "sleep_s"]].to_numpy().min() >= 0
    for name in ("messages_sent", "messages_received", "energy_j"):
        assert sensors[name].sum() == pytest.approx(summary[name])
    assert result.rounds["time_s"].is_monotonic_increasing
    assert result.rounds["round"].is_unique


def wait_in_different_calls(sensor):
    yield from sensor.receive() if sensor.id else sensor.average(1)


def sleep_forever(sensor):
    while True:
        yield from sensor.sleep(1)


def send_forever(sensor):
    while True:
        yield from sensor.send(1)


def omit_yield_from(sensor):
    sensor.send(1)
    yield from sensor.sleep(1)


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        (wait_in_different_calls, r"for ever: sensor 0 in average\(\); sensors 1, 2 in receive\(\)"),
        (sleep_forever, r"woken 50 times while nobody sent anything .* 0, 1, 2 in sleep\(\)"),
        (send_forever, r"has not ended in 50 rounds .* in send\(\)"),
        (omit_yield_from, r"send\(\) was called without `yield from`"),
        (lambda sensor: sensor.send(1, to=2), r"sensor 0, .* to=2, which is not .* neighbor"),
        (lambda sensor: sensor.sleep(-1), r"sleep\(\) takes .* not -1"),
        (lambda sensor: sensor.receive(float("nan")), r"receive\(\) takes .* not nan"),
    ],
)
def test_an_invalid_protocol_stops_with_the_cause(protocol, message):
    with pytest.raises(RunError, match=message):
        run_quietly(make_network_section("line", 3), protocol, max_rounds=50)


def test_gossip_finds_the_mean_although_frames_are_lost():
    plugins.load_plugin(ROOT / "scenarios" / "gossip.py")
    protocol = {"kind": "gossip", "period_s": 0.05, "duration_s": 15}
    result = run_quietly(make_network_section("geometric", 12, degree=6), protocol, radio={"mac": "csma", "loss": 0.2})
    np.testing.assert_allclose(get_outputs(result), get_inputs(result).mean(), atol=1e-6)
    np.testing.assert_allclose(get_states(result)[0], get_inputs(result))
    assert result.rounds["disagreement"].iloc[-1] < 1e-6


def test_the_tutorial_runs_as_written(tmp_path):
    text = (ROOT / "docs" / "tutorial.md").read_text()
    for language, name in (("yaml", "alarm.yaml"), ("python", "alarm.py")):
        (tmp_path / name).write_text(text.split(f"```{language}\n")[1].split("```")[0])
    plugins.load_plugin(tmp_path / "alarm.py")
    limited, unlimited = (
        wsnsim.run(tmp_path / "alarm.yaml", settings={"protocol.enough": enough}) for enough in (3, 99)
    )
    assert unlimited.summary["messages_sent"] == unlimited.sensors["output_reached"].sum() > 90
    assert limited.summary["lost_asleep"] == 0
    assert limited.summary["messages_sent"] < 0.8 * limited.sensors["output_reached"].sum()
