"""A MAC defined outside the package serves every kind of call."""

from collections import defaultdict
from heapq import heappop, heappush

import numpy as np
import pytest

from tests.helpers import assert_same_run, get_inputs, get_outputs, make_network_section, run_quietly
from wsnsim.errors import RunError
from wsnsim.radio.frames import BYTE_US
from wsnsim.radio.mac import MACS, Mac
from wsnsim.radio.outcomes import COLLISION, HALF_DUPLEX, RECEIVED

SLOT_NS, SLOT_COUNT = 5_000_000, 8
RADIO = {"mac": "aloha"}


@pytest.fixture(autouse=True)
def register_aloha():
    class SlottedAloha(Mac, name="aloha"):
        """Each frame goes out in one of the next `SLOT_COUNT` slots, at random."""

        def __init__(self, context, radios):
            super().__init__(context, radios)
            self.rng = np.random.default_rng(context.random_key)
            self.queue, self.senders_by_slot = [], defaultdict(list)

        def enqueue_frames(self, frames, now_ns):
            for sender, size in frames:
                slot = -(-now_ns // SLOT_NS) + int(self.rng.integers(SLOT_COUNT))
                self.senders_by_slot[slot].append(sender)
                heappush(self.queue, (slot * SLOT_NS + size * BYTE_US * 1000, sender, size, slot))

        def poll_frame(self, until_ns):
            if not self.queue or self.queue[0][0] > until_ns:
                return None
            end_ns, sender, size, slot = heappop(self.queue)
            rivals = set(self.senders_by_slot[slot]) - {sender}
            jammed = {receiver for rival in rivals for receiver in self.receivers[rival]}
            outcomes = [
                HALF_DUPLEX if receiver in rivals else COLLISION if receiver in jammed else RECEIVED
                for receiver in self.receivers[sender]
            ]
            return self.complete_frame(sender, size, slot * SLOT_NS, end_ns, outcomes)

    yield
    del MACS["aloha"]


def exchange_rounds(sensor):
    for _ in range(1000):
        yield from sensor.exchange(1.0)


def send_each_second(sensor):
    for second in range(1, 1001):
        yield from sensor.send(1.0)
        while sensor.now < second:
            yield from sensor.receive(second - sensor.now)


@pytest.mark.parametrize("loss", [0, 0.25])
@pytest.mark.parametrize("protocol", [exchange_rounds, send_each_second])
def test_deliveries_follow_the_formula_of_slotted_aloha(protocol, loss):
    result = run_quietly(make_network_section("complete", 4), protocol, radio=RADIO | {"loss": loss})
    summary, idle = result.summary, 1 - 1 / SLOT_COUNT
    expected = {
        "frames_received": (1 - loss) * idle**3,
        "lost_channel": loss,
        "lost_half_duplex": (1 - loss) * (1 - idle),
        "lost_collision": (1 - loss) * idle * (1 - idle**2),
    }
    assert {name: summary[name] / 12_000 for name in expected} == pytest.approx(expected, abs=0.025)
    assert sum(summary[name] for name in expected) == 12_000
    assert summary["bytes_sent"] == 4000 * 25
    np.testing.assert_allclose(result.sensors["transmit_s"], 1000 * 25 * 32e-6)
    np.testing.assert_allclose(
        result.sensors["receive_s"] * (1 - loss) / 800e-6, result.sensors["messages_received"], 0.06
    )
    assert result.sensors["energy_j"].sum() == pytest.approx(summary["energy_j"])


def test_an_average_is_planned_and_exact_on_both_engines():
    network, data = make_network_section("ring", 5), {"dimensions": 15}
    compiled, reference = (run_quietly(network, radio=RADIO, data=data, engine=name) for name in ("auto", "events"))
    assert compiled.summary["converged"]
    assert compiled.summary["lost_collision"] > 0
    np.testing.assert_allclose(get_outputs(compiled) - get_inputs(compiled).mean(axis=0), 0, atol=1e-9)
    assert_same_run(compiled, reference)


def test_failures_and_batteries_apply():
    sections = {"radio": RADIO | {"battery_j": 0.2}, "failures": [{"sensor": 2, "at_s": 0.5}]}
    sensors = run_quietly(make_network_section("complete", 3), exchange_rounds, **sections).sensors
    assert 0.5 <= sensors["died_s"][2] <= 0.5 + (SLOT_COUNT + 1) * SLOT_NS / 1e9
    np.testing.assert_allclose(sensors["energy_j"][:2], 0.2, atol=0.003)


def test_a_trace_has_the_start_of_each_frame_of_a_round():
    result = run_quietly(make_network_section("ring", 5), "maximum", radio=RADIO, record={"trace": True})
    trace = result.trace
    assert (trace["outcome"] == "received").sum() == result.summary["frames_received"]
    assert trace["frame"].max() == result.summary["frames_sent"]
    assert not ((trace["time_s"] * 1e9).round() % SLOT_NS).any()


def test_acknowledgments_are_refused():
    with pytest.raises(RunError, match="the MAC 'aloha' does not implement enqueue_ack"):
        run_quietly(
            make_network_section("line", 2), lambda sensor: sensor.send(1.0, 1 - sensor.id, ack=True), radio=RADIO
        )
