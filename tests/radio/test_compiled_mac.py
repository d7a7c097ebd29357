"""The compiled loop of single frames against the one that calls a MAC's methods from Python."""

import numpy as np
import pytest

from tests.helpers import assert_same_run, get_outputs, make_network_section, run_quietly
from wsnsim.errors import RunError
from wsnsim.radio.mac import MACS
from wsnsim.radio.mac.heap import create_heap, has_entry, pop_entry, push_entry

NETWORK = make_network_section("geometric", 14, degree=7)
FAILURES = [{"sensor": 1, "at_s": 0.011}, {"sensor": 4, "at_s": 0.03, "recover_s": 0.031}]


def make_random_program(start_s=0):
    def make_random_calls(sensor):
        rng, acknowledged_count, received_count = sensor.rng, 0, 0
        yield from sensor.sleep(start_s)
        for choice in rng.integers(5, size=30):
            payload = bytes(int(rng.choice([4, 40, 300])))
            if choice < 2:
                acknowledged_count += yield from sensor.send(payload, int(rng.choice(sensor.neighbors)), ack=True)
            elif choice == 2:
                yield from sensor.send(payload)
            elif choice == 3:
                received_count += bool((yield from sensor.receive(0.02)))
            else:
                yield from sensor.sleep(float(rng.choice([0.0002, 0.002])))
        return acknowledged_count, received_count

    return make_random_calls


@pytest.fixture(params=["tdma", "csma"])
def mac(request):
    """Return the name of a built-in MAC, while `overriding` is a subclass that records its transmissions."""

    class OverridingMac(MACS[request.param], name="overriding"):
        transmissions = []  # noqa: RUF012

        def poll_frame(self, until_ns):
            if transmission := super().poll_frame(until_ns):
                self.transmissions.append(transmission)
            return transmission

    yield request.param
    del MACS["overriding"]


@pytest.mark.parametrize(
    ("radio", "failures"),
    [({"loss": 0.3}, FAILURES), ({"loss": 0.3, "burst": 3}, []), ({"path_loss": {"shadowing_db": 7}}, [])],
)
def test_a_subclass_sees_every_frame_and_changes_no_result(mac, radio, failures):
    expected, actual = (
        run_quietly(NETWORK, make_random_program(), radio=radio | {"mac": name}, failures=failures)
        for name in (mac, "overriding")
    )
    assert_same_run(actual, expected, tolerance=0)
    for key in ("acks_sent", "acks_received", "retransmissions", "duplicates"):
        assert actual.summary[key] == expected.summary[key] > 0
    assert sum(is_sent for _, _, is_sent, *_ in MACS["overriding"].transmissions) == expected.summary["frames_sent"]


@pytest.mark.parametrize("outcomes", [[0, 0], [200]])
def test_invalid_outcomes_of_a_mac_are_an_error(monkeypatch, mac, outcomes):
    monkeypatch.setattr(MACS["overriding"], "poll_frame", lambda *_: (0, 21, True, 0, 672_000, outcomes))
    with pytest.raises(RunError, match=r"the MAC 'overriding' returned the outcomes .* of the sender's 1 receivers"):
        run_quietly(make_network_section("line", 2), lambda sensor: sensor.send(1.0), radio={"mac": "overriding"})


@pytest.mark.parametrize("start_s", [2**60 // 10**9 + 0.55, 1e14])
def test_tdma_is_exact_where_nanoseconds_exceed_64_bits(start_s):
    expected, actual = (
        run_quietly(NETWORK, make_random_program(time_s), radio={"loss": 0.3}) for time_s in (1, start_s)
    )
    assert np.array_equal(get_outputs(actual), get_outputs(expected))
    assert actual.summary["bytes_sent"] == expected.summary["bytes_sent"]


def test_each_period_has_its_own_losses():
    protocol = {"kind": "average", "method": "tree", "period_s": 100}
    lost_counts = [
        run_quietly(NETWORK, protocol | {"duration_s": 100 * period_count}, radio={"loss": 0.3}).summary["frames_lost"]
        for period_count in (1, 2, 3)
    ]
    assert len(set(np.diff([0, *lost_counts]))) > 1


def test_the_heap_sorts_by_priority_and_then_by_value():
    pairs, heap = np.random.default_rng(0).integers(20, size=(200, 2)).tolist(), create_heap(200)
    for pair in pairs:
        push_entry(heap, *pair)
    for priority, value in sorted(pairs):
        assert (has_entry(heap, priority - 1), has_entry(heap, priority), pop_entry(heap)) == (False, True, value)
    assert not has_entry(heap, 20)
