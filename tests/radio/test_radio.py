import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim.network.graph import Network
from wsnsim.radio.mac.slots import assign_slots

PAIR = make_network_section("line", 2)
EMPTY_SLOT_US = 352
STATE_COLUMNS = ["transmit_s", "receive_s", "listen_s", "sleep_s"]


def make_single_sender(payload):
    def protocol(sensor):
        yield from sensor.exchange(payload if sensor.id == 0 else None)

    return protocol


@pytest.mark.parametrize(
    ("size", "frame_count", "wire_bytes", "spacing_us"),
    [
        (0, 1, 17, 192),
        (7, 1, 24, 192),
        (8, 1, 25, 640),
        (116, 1, 133, 640),
        (117, 2, 151, 2 * 640),
        (233, 3, 284, 3 * 640),
    ],
)
def test_headers_and_spacing_cost_bytes_and_time(size, frame_count, wire_bytes, spacing_us):
    summary = run_quietly(PAIR, make_single_sender(bytes(size))).summary
    assert (summary["frames_sent"], summary["bytes_sent"]) == (frame_count, wire_bytes)
    assert summary["time_s"] == pytest.approx((wire_bytes * 32 + spacing_us + EMPTY_SLOT_US) / 1e6)
    assert (summary["messages_sent"], summary["messages_received"]) == (1, 1)


def test_time_and_energy_of_a_round_by_hand():
    # Sensor 0's slot is a frame of 4,256 µs and 640 µs of spacing. Two empty slots follow.
    result = run_quietly(make_network_section("line", 3), make_single_sender(bytes(116)))
    expected_us = np.array([[4256, 0, 640 + 352, 352], [0, 4256, 640 + 352, 352], [0, 0, 352, 5248]])
    expected_j = 3 * expected_us / 1e6 @ [17.4e-3, 18.8e-3, 18.8e-3, 20e-6]
    assert result.summary["time_s"] == pytest.approx(5600e-6)
    np.testing.assert_allclose(result.sensors[STATE_COLUMNS] * 1e6, expected_us)
    np.testing.assert_allclose(result.sensors["energy_j"], expected_j)
    assert result.summary["energy_j"] == pytest.approx(expected_j.sum())


def test_silent_rounds_cost_time_and_energy():
    def protocol(sensor):
        for _ in range(20):
            yield from sensor.exchange(None)

    # A ring of 6 has 3 slots: each sensor listens in two and sleeps in its own.
    summary = run_quietly(make_network_section("ring", 6), protocol).summary
    slot_s = 20 * EMPTY_SLOT_US / 1e6
    assert summary["time_s"] == pytest.approx(3 * slot_s)
    assert summary["energy_j"] == pytest.approx(6 * 3 * slot_s * (2 * 18.8e-3 + 20e-6))


def test_neighbors_keep_listening_in_the_slot_of_a_failed_sensor():
    def protocol(sensor):
        yield from sensor.exchange(bytes(8))

    result = run_quietly(make_network_section("line", 3), protocol, failures=[{"sensor": 2, "at_round": 1}])
    assert result.summary["time_s"] == pytest.approx((2 * (800 + 640) + EMPTY_SLOT_US) / 1e6)
    np.testing.assert_allclose(result.sensors["listen_s"] * 1e6, [1280, 1280 + EMPTY_SLOT_US, 0])


def test_every_round_of_an_average_includes_the_spacing(engine):
    # A number and a denominator are 33 bytes on air.
    summary = run_quietly(PAIR, consensus={"rounds": 5}, engine=engine).summary
    assert summary["time_s"] == pytest.approx(5 * 2 * (1056 + 640) / 1e6)
    sensor_round_nc = 17.4 * 1056 + 18.8 * (1056 + 2 * 640)
    assert summary["energy_j"] == pytest.approx(5 * 2 * 3 * sensor_round_nc / 1e9)


@pytest.mark.parametrize(
    ("update", "element_count", "frame_count", "wire_bytes"),
    [("plain", 14, 1, 129), ("plain", 15, 2, 154), ("ratio", 13, 1, 129), ("ratio", 14, 2, 162)],
)
def test_a_vector_is_split_between_elements(engine, update, element_count, frame_count, wire_bytes):
    consensus, data = {"update": update, "rounds": 1}, {"dimensions": element_count}
    summary = run_quietly(PAIR, consensus=consensus, data=data, engine=engine).summary
    assert (summary["frames_sent"], summary["bytes_sent"]) == (2 * frame_count, 2 * wire_bytes)


def test_each_frame_of_a_vector_is_lost_independently():
    values = [[0] * 14 * 200, [1] * 14 * 200]
    result = run_quietly(PAIR, "maximum", values, radio={"loss": 0.5}, consensus={"spread_rounds": 1})
    maxima = get_outputs(result)[0].reshape(200, 14)
    assert (maxima == maxima[:, :1]).all()
    assert 70 < maxima[:, 0].sum() < 130
    assert result.summary["messages_received"] == 0


def test_any_other_payload_needs_all_its_fragments():
    def protocol(sensor):
        message_count = 0
        for _ in range(200):
            message_count += len((yield from sensor.exchange(bytes(300))))
        return message_count

    result = run_quietly(make_network_section("complete", 8), protocol, radio={"loss": 0.2})
    summary = result.summary
    assert list(get_outputs(result).ravel()) == list(result.sensors["messages_received"])
    assert summary["messages_received"] / (200 * 56) == pytest.approx(0.8**3, abs=0.02)
    assert summary["frames_lost"] + summary["frames_received"] == 200 * 56 * 3
    assert summary["frames_lost"] / (200 * 56 * 3) == pytest.approx(0.2, abs=0.01)


def test_losses_and_noise_are_independent_and_as_configured():
    def protocol(sensor):
        values = []
        for _ in range(4000):
            inbox = yield from sensor.exchange((0.0, 7))
            assert all(count == 7 for _, count in inbox.values())
            values += [inbox.get(other, [np.nan])[0] for other in range(5) if other != sensor.id]
        return values

    result = run_quietly(make_network_section("complete", 5), protocol, radio={"loss": 0.3, "noise": 2})
    by_link = get_outputs(result).reshape(5, 4000, 4).transpose(0, 2, 1).reshape(20, 4000)
    lost = np.isnan(by_link)
    assert stats.kstest(by_link[~lost], stats.norm(scale=2).cdf).pvalue > 0.001
    assert abs(lost.mean(axis=1) - 0.3).max() < 0.03
    for series in (lost, np.nan_to_num(by_link)):
        correlation = np.corrcoef(np.vstack([series[:, 1:], series[:, :-1]]))
        assert abs(correlation - np.eye(40)).max() < 0.07


def compute_slots(graph):
    return assign_slots(Network.from_pairs(np.arange(len(graph)), np.array(graph.edges)))


@given(st.integers(1, 90), st.floats(0, 1), st.integers(0, 99))
def test_sensors_within_two_hops_never_share_a_slot(size, density, seed):
    graph = nx.gnp_random_graph(size, density**3, seed)
    slots = compute_slots(graph)
    assert all(slots[first] != slots[other] for first, other in nx.power(graph, 2).edges)


@given(st.integers(2, 60), st.floats(0, 1), st.integers(0, 99))
def test_no_slot_collides_on_one_way_links(size, density, seed):
    graph = nx.gnp_random_graph(size, density**3, seed, directed=True)
    slots = assign_slots(Network.from_links(np.arange(size), *np.reshape(graph.edges, (-1, 2)).T))
    for sensor in graph:
        nearby_slots = slots[[sensor, *graph.predecessors(sensor)]]
        assert len(set(nearby_slots)) == len(nearby_slots)


def test_slots_are_reused_beyond_two_hops():
    assert compute_slots(nx.cycle_graph(30)).max() == 2
    assert sorted(compute_slots(nx.star_graph(999))) == list(range(1000))
