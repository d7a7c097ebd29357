"""Bursts, path loss, measured links, CSMA, energy and failures, mostly tested on the link layer itself."""

import math
from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from tests.helpers import assert_same_run, get_shared_path, make_network_section, run_quietly
from wsnsim.engine.link import ordering
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.errors import InputError
from wsnsim.network.geometric import Geometric
from wsnsim.network.graph import LinkQuality, Network
from wsnsim.plots import style
from wsnsim.plots.figures import energy, links, losses
from wsnsim.radio import oqpsk, sampling
from wsnsim.radio.channel import Channel
from wsnsim.radio.failures import Failure
from wsnsim.radio.settings import Radio
from wsnsim.randomness import Seed

CHIP = {"volts": 2, "transmit_ma": 30, "receive_ma": 20, "listen_ma": 10, "sleep_ma": 1}
NS3_NOISE_FLOOR_DBM = -107


def convert_graph(graph):
    return Network.from_pairs(np.arange(len(graph)), np.array(graph.edges))


def build_inward_star(**measured):
    """Return a network of sensors 1, 2 and so on, each with a link to sensor 0 alone."""
    measured = {name: np.array(values, float) for name, values in measured.items()}
    count = len(measured.get("delivery", measured.get("gain_db")))
    ends = np.arange(1, count + 1), np.zeros(count)
    return Network.from_links(np.arange(count + 1), *ends, measurements=LinkQuality(**measured))


def build_geometric_network(sensors=40, degree=10):
    return Geometric(sensors=sensors, degree=degree, disconnected="keep").build_network(Seed(3))


def create_link_layer(network, payload_bytes=8, frames=1, senders=slice(None), failures=(), seed=0, **radio):
    link_layer = LinkLayer(Channel(network, Radio(**radio), Seed(seed), failures))
    sending = np.zeros(network.sensor_count, int)
    sending[senders] = 1
    link_layer.set_offered_load(frames * sending, payload_bytes * sending, np.ones(network.sensor_count, bool))
    return link_layer


def sample_deliveries(link_layer, rounds):
    """Return the delivery mask of `rounds` rounds, as [frame in order of time, link]."""
    return link_layer.transmit_rounds(rounds).reshape(-1, link_layer.ordering.cell_count)[
        :, link_layer.ordering.link_cells
    ]


def compute_mean_burst_length(mask):
    return (mask == 0).sum(axis=0) / (np.diff(mask.astype(int), axis=0) == -1).sum(axis=0)


@pytest.mark.parametrize(("loss", "burst"), [(0.1, 1), (0.1, 8), (0.3, 2.5), (0.8, 4)])
@pytest.mark.parametrize("frames", [1, 5])
def test_bursts_have_the_loss_and_length_configured(loss, burst, frames):
    link_layer = create_link_layer(build_geometric_network(), 116 * frames, frames, loss=loss, burst=burst)
    mask = sample_deliveries(link_layer, 10_000 // frames)
    assert 1 - mask.mean() == pytest.approx(loss, rel=0.02)
    assert compute_mean_burst_length(mask).mean() == pytest.approx(burst, rel=0.02)
    assert 1 - mask[0].mean() == pytest.approx(loss, abs=0.07)
    assert abs(np.corrcoef(mask.T[:30]) - np.eye(30)).max() < 0.15


def test_measured_links_deliver_what_was_measured():
    delivery = np.array([0, 0.05, 0.5, 0.9, 1])
    mask = sample_deliveries(create_link_layer(build_inward_star(delivery=delivery)), 100_000)
    np.testing.assert_allclose(mask.mean(axis=0), delivery, rtol=0.05)
    assert mask[:, -1].all()
    mask = sample_deliveries(create_link_layer(build_inward_star(delivery=delivery[1:]), loss=0.2, burst=4), 200_000)
    np.testing.assert_allclose(mask.mean(axis=0), 0.8 * delivery[1:], rtol=0.05)
    np.testing.assert_allclose(compute_mean_burst_length(mask), [1 / 0.04, 4, 4, 4], rtol=0.05)


def test_a_trace_is_replayed_by_the_clock_and_starts_over():
    # A round is two slots of 1.44 ms and an empty one of 0.352, so the periods hold 3 and 2 rounds.
    trace = {"times_s": [0, 0.0096, 0.01615], "delivery_trace": [[1, 0], [0, 1]]}
    mask = sample_deliveries(create_link_layer(build_inward_star(delivery=[0.6, 0.4], **trace), senders=[1, 2]), 10)
    assert mask.tolist() == 2 * (3 * [[1, 0]] + 2 * [[0, 1]])


def test_frame_success_is_that_of_ns3():
    reference = pd.read_csv(get_shared_path("reference/frame_success.csv"))
    computed = np.exp(8 * reference["bytes"] * oqpsk.compute_log_bit_success(10 ** (reference["snr_db"] / 10)))
    np.testing.assert_allclose(computed, reference["success"], atol=1e-9)
    for size, rows in reference.groupby("bytes"):
        network = build_inward_star(gain_db=rows["snr_db"] + NS3_NOISE_FLOOR_DBM)
        mask = sample_deliveries(create_link_layer(network, size - 17, noise_floor_dbm=NS3_NOISE_FLOOR_DBM), 50_000)
        np.testing.assert_allclose(mask.mean(axis=0), rows["success"], atol=0.01)


def test_a_gain_counts_against_the_noise_of_its_receiver():
    network = build_inward_star(gain_db=[-95, -95], noise_floor_dbm=[-100, np.nan])
    snr = Channel(network, Radio(transmit_dbm=-3, noise_floor_dbm=-90), Seed()).snr
    np.testing.assert_allclose(10 * np.log10(snr), [2, -8])


def test_path_loss_is_log_distance_with_shadowing_by_id():
    network, model = build_geometric_network(400), {"exponent": 2.5, "reference_db": 120, "shadowing_db": 5}

    def compute_snr_db(network):
        return 10 * np.log10(Channel(network, Radio(path_loss=model, noise_floor_dbm=-107), Seed()).snr)

    ends = network.positions[network.source], network.positions[network.target]
    shadow = compute_snr_db(network) - (107 - 120 - 25 * np.log10(np.hypot(*(ends[0] - ends[1]).T)))
    is_forward = network.source < network.target
    assert stats.kstest(shadow[is_forward], stats.norm(scale=math.hypot(5, 1)).cdf).pvalue > 0.001
    assert (shadow - shadow[network.reverse_link]).std() == pytest.approx(math.sqrt(2), rel=0.05)
    is_kept = (network.source >= 100) & (network.target >= 100)
    np.testing.assert_allclose(
        compute_snr_db(network.select_sensors(np.arange(100, 400))), compute_snr_db(network)[is_kept]
    )


def test_noise_is_normal_into_its_tails():
    keys = np.random.default_rng(0).integers(2**64, size=1000, dtype=np.uint64)
    noise = np.empty((1000, 2, 1000))
    sampling.sample_noise(keys, 1, 1.0, noise, 0)
    assert stats.kstest(noise[:100].ravel(), "norm").pvalue > 0.001
    assert (abs(noise) > 3.5).mean() == pytest.approx(2 * stats.norm.sf(3.5), rel=0.12)
    assert noise[4, 1, 7] == sampling.sample_normal(sampling.compute_reception_keys(keys, 5)[7], 1)


def test_contention_is_that_of_ns3():
    radio = {"mac": "csma", "noise_floor_dbm": NS3_NOISE_FLOOR_DBM}
    for row in pd.read_csv(get_shared_path("reference/csma_contention.csv")).itertuples():
        trials, clique = 3000, convert_graph(nx.complete_graph(row.k + 1))
        link_layer = create_link_layer(clique, row.payload_bytes, senders=slice(1, None), **radio)
        received = sample_deliveries(link_layer, trials)[:, clique.target == 0].mean()
        failed = link_layer.accounting.summarize_radio()["lost_access_failure"] / (trials * row.k**2)
        assert received == pytest.approx(row.received, abs=0.012)
        assert failed == pytest.approx(row.access_failure, abs=0.008)
        assert 1000 * link_layer.clock.now_s / trials == pytest.approx(row.last_end_ms, rel=0.025)


def test_a_lone_frame_waits_for_its_backoff_and_costs_the_calculated_energy():
    link_layer = create_link_layer(convert_graph(nx.path_graph(3)), 20, senders=[0], mac="csma", chip=CHIP)
    assert sample_deliveries(link_layer, 4000)[:, 1].all()
    periods = (np.diff(link_layer.running_totals[:, -2]) * 1e6 - 128 - 192 - 1184) / 320
    np.testing.assert_allclose(np.bincount(periods.round(6).astype(int)), [500] * 8, rtol=0.15)
    busy_s = 4000 * 1184e-6
    milliamp_s = 10 * link_layer.clock.now_s + np.array([20, 10, 0]) * busy_s
    np.testing.assert_allclose(link_layer.build_sensor_columns()["energy_j"], 2e-3 * milliamp_s)
    assert link_layer.accounting.totals[0][-1] == pytest.approx(2e-3 * milliamp_s.sum())


def test_two_neighbors_miss_each_other_when_they_draw_the_same_backoff():
    link_layer = create_link_layer(convert_graph(nx.path_graph(2)), mac="csma")
    link_layer.transmit_rounds(20_000)
    assert link_layer.accounting.summarize_radio()["lost_half_duplex"] / 40_000 == pytest.approx(1 / 8, abs=0.01)
    assert (
        link_layer.accounting.summarize_radio()["lost_collision"]
        == link_layer.accounting.summarize_radio()["lost_channel"]
        == 0
    )


def test_of_two_hidden_senders_only_a_strong_first_one_is_captured():
    # Full frames always overlap. The strong one is first with 7/16, and wins half of the ties.
    link_layer = create_link_layer(build_inward_star(gain_db=[-60, -70]), 116, senders=[1, 2], mac="csma")
    np.testing.assert_allclose(sample_deliveries(link_layer, 20_000).mean(axis=0), [0.5, 0], atol=0.015)
    assert link_layer.accounting.summarize_radio()["lost_collision"] == link_layer.accounting.totals[0][4]


@pytest.mark.parametrize("jitter_s", [0, 0.1])
@pytest.mark.parametrize(("payload_bytes", "frames"), [(16, 1), (4 * 116, 4)])
@pytest.mark.parametrize(
    "network", [convert_graph(nx.star_graph(5)), convert_graph(nx.path_graph(9)), build_geometric_network()]
)
def test_planned_delivery_matches_contention_within_sampling_error(network, payload_bytes, frames, jitter_s):
    link_layer = create_link_layer(network, payload_bytes, frames, mac="csma", jitter_s=jitter_s)
    size = 17 + payload_bytes // frames
    planned = Channel(network, link_layer.radio, Seed(), frame_bytes=size, frame_count=frames).delivery
    measured = sample_deliveries(link_layer, 1200).reshape(1200, frames, -1).mean(axis=0).min(axis=0)
    # The survey has at least 400 rounds, and plans with a message's least reliable frame.
    pooled = (planned + measured) / 2
    standard_error = np.sqrt(pooled * (1 - pooled) * (1 / 400 + 1 / 1200))
    assert (abs(planned - measured) < 4.5 * standard_error).all()


RADIOS = st.fixed_dictionaries(
    {"mac": st.sampled_from(["tdma", "csma"]), "loss": st.sampled_from([0, 0.3])},
    optional={"burst": st.just(3), "path_loss": st.just({}), "battery_j": st.just(0.02)},
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(RADIOS, st.integers(0, 99))
def test_results_do_not_depend_on_how_rounds_are_grouped(radio, seed):
    def run_rounds(stride):
        failures = [Failure(sensor=3, at_round=9), Failure(sensor=5, at_s=0.3)]
        link_layer, mask = (
            create_link_layer(build_geometric_network(14, 5), 150, 2, failures=failures, seed=seed, **radio),
            [],
        )
        while link_layer.round_index < 30:
            link_layer.apply_failures()
            rounds = link_layer.count_stable_rounds(min(stride, 30 - link_layer.round_index))
            batch = link_layer.transmit_rounds(rounds)
            mask += [None] * rounds if batch is None else [round_mask.tobytes() for round_mask in batch]
        return (
            mask,
            link_layer.accounting.totals[0].tolist(),
            link_layer.accounting.summarize_radio(),
            pd.DataFrame(link_layer.build_sensor_columns()),
        )

    (*batched, sensors), (*stepped, stepped_sensors) = run_rounds(30), run_rounds(1)
    assert batched == stepped
    assert sensors.equals(stepped_sensors)
    lost = [count for name, count in stepped[2].items() if name.startswith("lost_")]
    assert min(lost) >= 0
    assert sensors["energy_j"].sum() == pytest.approx(stepped[1][-1])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(RADIOS, st.integers(1, 300), st.integers(1, 2))
def test_a_packed_mask_holds_the_same_bits(radio, rounds, frames):
    def run_rounds(packed):
        settings, failures = radio | {"mac": "tdma"}, [Failure(sensor=3, at_round=1)]
        link_layer = create_link_layer(build_geometric_network(), 75 * frames, frames, failures=failures, **settings)
        link_layer.apply_failures()
        link_layer.transmit_rounds(16, packed)
        return (
            link_layer.transmit_rounds(rounds, packed),
            link_layer.running_totals,
            link_layer.build_sensor_columns()["messages_received"],
        )

    mask, *counts = run_rounds(False)
    with patch.multiple(ordering, _SPAN_BYTES=64, _MIN_SPAN_CELLS=50):
        np.testing.assert_equal(run_rounds(True), (np.packbits(mask, 0, "little"), *counts))


@pytest.mark.parametrize("radio", [{"loss": 0.2}, {"path_loss": {}, "burst": 3, "mac": "csma"}])
def test_threads_draw_the_same(radio, monkeypatch):
    def run_rounds(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        link_layer = create_link_layer(build_geometric_network(), 150, 2, noise=1, **radio)
        return link_layer.transmit_rounds(1100), link_layer.sample_noise(1100, 2), link_layer.running_totals

    for serial, parallel in zip(run_rounds("1"), run_rounds("3"), strict=True):
        np.testing.assert_array_equal(serial, parallel)


@pytest.mark.parametrize("radio", [{"mac": "csma", "battery_j": 0.02}, {"path_loss": {}, "burst": 3}])
def test_both_engines_agree(radio):
    sections = {"radio": radio, "data": {"dimensions": 15}, "consensus": {"rounds": 12}}
    network = make_network_section("geometric", 10, degree=5)
    assert_same_run(run_quietly(network, **sections), run_quietly(network, engine="events", **sections))


def exchange_full_frames(sensor):
    count = 0
    for _ in range(10):
        count += len((yield from sensor.exchange(bytes(116))))
    return count


def test_a_battery_runs_out_by_hand():
    # A round is three slots of 4.256 + 0.64 ms, and the middle sensor is on in all of them.
    round_j = 2e-3 * ((30 + 2 * 20) * 4.256e-3 + 3 * 10 * 0.64e-3)
    result = run_quietly(
        make_network_section("line", 3), exchange_full_frames, radio={"chip": CHIP, "battery_j": 4.5 * round_j}
    )
    assert result.summary["died"][0] == 1
    assert result.summary["lifetime_s"] == pytest.approx(5 * 3 * 4.896e-3)
    assert result.sensors["energy_j"][1] == pytest.approx(5 * round_j)
    assert list(result.sensors["messages_received"]) == [5, 10, 5]


def test_lifetime_is_projected_where_no_sensor_fails():
    summary = run_quietly(
        make_network_section("line", 2), exchange_full_frames, radio={"chip": "nRF52840", "battery_j": 100}
    ).summary
    assert summary["lifetime_s"] is None
    mean_ma = (6.40 * 4256 + 6.53 * (4256 + 2 * 640)) / (2 * 4896)
    assert summary["projected_lifetime_s"] == pytest.approx(100 / (3e-3 * mean_ma))


def test_a_failed_sensor_neither_sends_nor_receives():
    failures = [{"sensor": 0, "at_round": 4}, {"sensor": 2, "at_round": 11}]
    result = run_quietly(make_network_section("complete", 3), exchange_full_frames, failures=failures)
    assert list(result.sensors["messages_sent"]) == [3, 10, 10]
    assert list(result.sensors["messages_received"]) == [6, 13, 13]
    assert (result.summary["died"], result.summary["frames_lost"]) == ([0], 0)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"failures": [{"sensor": 9, "at_round": 1}]}, "failures.0.sensor: .* no sensor 9"),
        ({"failures": [{"sensor": 1}]}, "needs either at_round or at_s"),
        ({"radio": {"path_loss": {}}}, "radio.path_loss: needs positions"),
        ({"radio": {"loss": 0.9, "burst": 2}}, "radio.burst: .* at least 9 frames"),
        ({"radio": {"chip": "cc2402"}}, "radio.chip: .* did you mean 'cc2420'"),
        ({"radio": {"chip": {"transmit_ma": 1, "sleep_ma": 0}}}, "chip.receive_ma: is required"),
    ],
)
def test_invalid_settings_are_refused(sections, message):
    with pytest.raises(InputError, match=message):
        run_quietly({"kind": "edges", "edges": [[0, 1]]}, **sections)


def draw_plot(module, result):
    with style.applied():
        return module.figure(result)


def test_the_plots_show_the_stored_numbers():
    failures = [{"sensor": 7, "at_round": 3}, {"sensor": 2, "at_round": 5}]
    radio = {"path_loss": {}, "mac": "csma"}
    result = run_quietly(
        make_network_section("geometric", 60, degree=12), exchange_full_frames, radio=radio, failures=failures
    )
    summary, sensors = result.summary, result.sensors
    by_sensor, alive = draw_plot(energy, result).axes
    top = by_sensor.patches[-1].get_data().values
    np.testing.assert_allclose(top, np.sort(sensors["energy_j"])[::-1])
    assert alive.lines[0].get_ydata()[-1] == sensors["alive"].sum() == 58
    percentages = draw_plot(losses, result).axes[0].containers[0].datavalues
    intended_count = summary["frames_lost"] + summary["frames_received"]
    assert percentages.sum() == pytest.approx(100 * summary["frames_lost"] / intended_count)
    histogram, symmetry, _ = draw_plot(links, result).axes
    assert histogram.containers[0].datavalues.sum() == summary["links"]
    forward, backward = symmetry.lines[0].get_data()
    assert sorted(zip(forward, backward, strict=True)) == sorted(zip(backward, forward, strict=True))
    perfect = run_quietly(make_network_section("ring", 4))
    assert draw_plot(links, perfect) is draw_plot(losses, perfect) is None
