"""Acknowledged unicast: rates by formula, and times and energies by calculation."""

import math

import pytest

import wsnsim
from tests.helpers import make_network_section, run_quietly

PAIR = make_network_section("line", 2)
BOTH_MACS = pytest.mark.parametrize("mac", ["tdma", "csma"])
DATA_US, ACK_US, TURNAROUND_US, TIMEOUT_US = (20 + 17) * 32, 352, 192, 864


def run_pair(send, receive, network=PAIR, **sections):
    """Return the summary, the sensors and the outputs by id, where sensor 0 runs `send` and the rest `receive`."""
    outputs = {}

    def run_role(sensor):
        outputs[sensor.id] = yield from (receive if sensor.id else send)(sensor)

    result = run_quietly(network, run_role, **sections)
    return result.summary, result.sensors, outputs


def send_once(sensor):
    return (yield from sensor.send(bytes(20), to=1, ack=True)), sensor.now


def receive_once(sensor):
    return (yield from sensor.receive()).payload


def receive_all(sensor):
    payloads = []
    while message := (yield from sensor.receive(5)):
        payloads.append(message.payload)
    return payloads


def assert_rate(count, trial_count, probability):
    assert abs(count / trial_count - probability) <= 4 * math.sqrt(probability * (1 - probability) / trial_count)


@BOTH_MACS
@pytest.mark.parametrize(("loss", "retry_count"), [(0.1, 3), (0.2, 0), (0.3, 3), (0.4, 1), (0.5, 3)])
def test_delivery_and_acknowledgment_rates_follow_the_formulas(mac, loss, retry_count):
    def send_numbers(sensor):
        acknowledged = []
        for number in range(3000):
            if (yield from sensor.send(number, to=1, ack=True)):
                acknowledged.append(number)
        return acknowledged

    radio = {"mac": mac, "loss": loss, "max_retries": retry_count}
    summary, _, outputs = run_pair(send_numbers, receive_all, radio=radio)
    acknowledged, received = outputs[0], outputs[1]
    assert_rate(len(received), 3000, 1 - loss ** (retry_count + 1))
    assert_rate(len(acknowledged), 3000, 1 - (1 - (1 - loss) ** 2) ** (retry_count + 1))
    assert received == sorted(set(received))
    assert set(acknowledged) <= set(received)
    assert (summary["messages_sent"], summary["messages_received"]) == (3000, len(received))
    assert summary["acks_received"] == len(acknowledged)
    assert summary["acks_sent"] == len(received) + summary["duplicates"]
    assert summary["frames_sent"] == 3000 + summary["retransmissions"] + summary["acks_sent"]
    assert summary["frames_sent"] == summary["frames_received"] + summary["lost_channel"]


@BOTH_MACS
def test_time_and_energy_of_one_frame_whose_receiver_returns_at_once(mac):
    summary, sensors, outputs = run_pair(send_once, receive_once, radio={"mac": mac})
    is_acknowledged, end_s = outputs[0]
    access_us = round(end_s * 1e6) - (DATA_US + TURNAROUND_US + ACK_US)
    assert is_acknowledged
    assert access_us in ([0] if mac == "tdma" else range(320, 9 * 320, 320))
    assert (summary["time_s"], summary["frames_sent"], summary["bytes_sent"]) == (end_s, 2, 37 + 11)
    assert list(sensors["transmit_s"] * 1e6) == pytest.approx([DATA_US, ACK_US])
    assert list(sensors["receive_s"] * 1e6) == pytest.approx([ACK_US, DATA_US])
    expected_uj = [3e-3 * (17.4 * sent_us + 18.8 * (end_s * 1e6 - sent_us)) for sent_us in (DATA_US, ACK_US)]
    assert list(sensors["energy_j"] * 1e6) == pytest.approx(expected_uj)


@BOTH_MACS
@pytest.mark.parametrize("sleep_s", [0.0001, 0.1])
def test_a_receiver_that_sleeps_at_once_acknowledges_first(mac, sleep_s):
    def receive_and_sleep(sensor):
        yield from sensor.receive()
        start_s = sensor.now
        yield from sensor.sleep(sleep_s)
        return sensor.now - start_s

    summary, sensors, outputs = run_pair(send_once, receive_and_sleep, radio={"mac": mac})
    assert outputs[0][0]
    assert outputs[1] == pytest.approx(sleep_s)
    assert summary["frames_sent"] == 2
    assert sensors["sleep_s"][1] == pytest.approx(max(sleep_s - (TURNAROUND_US + ACK_US) / 1e6, 0))


@BOTH_MACS
@pytest.mark.parametrize("state", ["asleep", "returned", "failed"])
def test_a_receiver_whose_radio_is_off_does_not_acknowledge(mac, state):
    def switch_off(sensor):
        if state != "returned":
            yield from sensor.sleep(1) if state == "asleep" else sensor.receive()

    failures = [{"sensor": 1, "at_s": 0.0001}] * (state == "failed")
    summary, _, outputs = run_pair(send_once, switch_off, radio={"mac": mac}, failures=failures)
    is_acknowledged, end_s = outputs[0]
    assert not is_acknowledged
    assert [summary[key] for key in ("frames_sent", "retransmissions", "acks_sent", "messages_sent")] == [4, 3, 0, 1]
    access_us = round(end_s * 1e6) - 4 * (DATA_US + TIMEOUT_US)
    assert access_us in ([0] if mac == "tdma" else range(4 * 320, 33 * 320, 320))


@pytest.mark.parametrize(("offset_us", "ack_count"), [(100, 0), (300, 1)])
@BOTH_MACS
def test_a_failure_cancels_an_acknowledgment_that_has_not_started(mac, offset_us, ack_count):
    _, _, outputs = run_pair(send_once, receive_all, radio={"mac": mac})
    failures = [{"sensor": 1, "at_s": outputs[0][1] + (offset_us - TURNAROUND_US - ACK_US) / 1e6}]
    summary, _, outputs = run_pair(send_once, receive_all, radio={"mac": mac}, failures=failures)
    assert (summary["acks_sent"], outputs[0][0], summary["messages_received"]) == (ack_count, bool(ack_count), 1)


@BOTH_MACS
@pytest.mark.parametrize("failure_us", range(100, 6000, 650))
def test_a_failed_sender_stops_retransmitting(mac, failure_us):
    sections = {"radio": {"mac": mac, "loss": 1}, "failures": [{"sensor": 0, "at_s": failure_us / 1e6}]}
    summary, _, outputs = run_pair(send_once, receive_all, **sections)
    assert outputs == {1: []}
    assert summary["frames_sent"] <= math.ceil(failure_us / (DATA_US + TIMEOUT_US))


@BOTH_MACS
def test_without_a_reverse_link_a_message_arrives_once_and_is_not_acknowledged(mac, tmp_path):
    (path := tmp_path / "links.csv").write_text("source,target,delivery\n0,1,1\n1,2,1\n2,0,1\n")
    summary, _, outputs = run_pair(send_once, receive_all, {"kind": "measured", "path": str(path)}, radio={"mac": mac})
    assert (outputs[0][0], outputs[1], outputs[2]) == (False, [bytes(20)], [])
    assert [summary[key] for key in ("acks_sent", "acks_received", "duplicates")] == [4, 0, 3]


@BOTH_MACS
def test_each_fragment_is_acknowledged_and_a_message_ends_at_the_first_that_is_not(mac):
    def send_long(sensor):
        acknowledged_count = 0
        for number in range(1000):
            acknowledged_count += yield from sensor.send(number.to_bytes(300), to=1, ack=True)
        return acknowledged_count

    _, _, outputs = run_pair(send_long, receive_all, radio={"mac": mac, "loss": 0.4})
    acknowledged = 1 - (1 - 0.6**2) ** 4
    assert_rate(outputs[0], 1000, acknowledged**3)
    assert_rate(len(outputs[1]), 1000, acknowledged**2 * (1 - 0.4**4))
    assert len(set(outputs[1])) == len(outputs[1])


def test_the_spacing_follows_the_acknowledgment():
    def send_twice(sensor):
        yield from send_once(sensor)
        return (yield from send_once(sensor))

    _, _, outputs = run_pair(send_twice, receive_all)
    assert outputs[0][1] * 1e6 == pytest.approx(2 * (DATA_US + TURNAROUND_US + ACK_US) + 640)


@BOTH_MACS
def test_sensors_acknowledge_while_they_send(mac):
    acknowledged, received = set(), []

    def send_and_receive(sensor):
        for number in range(30):
            if (yield from sensor.send((sensor.id, number), to=sensor.neighbors[number % 2], ack=True)):
                acknowledged.add((sensor.id, number))
        received.extend((yield from receive_all(sensor)))

    result = run_quietly(make_network_section("complete", 16), send_and_receive, radio={"mac": mac})
    assert len(received) == len(set(received))
    assert acknowledged <= set(received)
    assert (result.sensors["listen_s"] > 0).all()
    if mac == "tdma":
        assert (len(acknowledged), result.summary["frames_sent"]) == (480, 960)
    else:
        assert result.summary["duplicates"] > 0  # On a lossless channel, only interference loses an acknowledgment.


@pytest.mark.parametrize(
    ("sender_count", "payload_bytes", "ns3_values"),
    [
        # ns-3.37 by `python -m benchmarks acks`: delivered, acknowledged, completion in ms, and frames per message.
        (2, 20, (1.000, 1.000, 6.812, 2.087)),
        (10, 20, (0.897, 0.896, 28.128, 2.456)),
        (20, 20, (0.620, 0.609, 41.311, 2.293)),
        (5, 100, (0.856, 0.855, 27.298, 1.990)),
        (20, 100, (0.317, 0.307, 46.497, 1.089)),
    ],
)
def test_contention_is_that_of_ns3(sender_count, payload_bytes, ns3_values):
    trial_count = 3000 // sender_count
    completion_s = [0] * trial_count

    def send_each_second(sensor):
        for trial in range(trial_count):
            if sensor.id:
                yield from sensor.send(bytes(payload_bytes), to=0, ack=True)
                completion_s[trial] = sensor.now - trial
            while (yield from sensor.receive(trial + 1 - sensor.now)):
                pass

    radio = {"mac": "csma", "noise_floor_dbm": -107}
    summary = run_quietly(make_network_section("complete", sender_count + 1), send_each_second, radio=radio).summary
    delivered, acknowledged, frames = (
        summary[key] / 3000 for key in ("messages_received", "acks_received", "frames_sent")
    )
    completion_ms = 1000 * sum(completion_s) / trial_count
    assert (delivered, acknowledged, completion_ms, frames) == pytest.approx(ns3_values, rel=0.05)


def test_a_broadcast_cannot_request_an_acknowledgment():
    with pytest.raises(wsnsim.RunError, match="ack=True needs to=ID"):
        run_pair(lambda sensor: sensor.send(1.0, ack=True), receive_once)


def test_a_frame_is_not_lost_at_a_receiver_that_returned_before_it_started():
    def send_two_frames(sensor):
        for _ in range(2):
            yield from sensor.send(1.0)
            times_s.append(sensor.now)

    times_s, radio = [], {"mac": "csma", "loss": 1}
    run_pair(send_two_frames, receive_all, radio=radio)
    # It returns during the sender's turnaround after the first frame.
    summary, _, _ = run_pair(send_two_frames, lambda sensor: sensor.receive(times_s[0] + 100e-6), radio=radio)
    assert (summary["frames_sent"], summary["frames_lost"]) == (2, 1)
