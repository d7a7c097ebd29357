"""Receiver sensitivity, TOSSIM's error curve and the default path loss."""

import math

import networkx as nx
import numpy as np
import pytest

from tests.helpers import make_network_section, run_quietly
from tests.radio.test_models import (
    CHIP,
    build_geometric_network,
    build_inward_star,
    create_link_layer,
    sample_deliveries,
)
from wsnsim.network.graph import Network
from wsnsim.network.measured import MeasuredLinks
from wsnsim.radio.channel import Channel
from wsnsim.radio.settings import Radio
from wsnsim.randomness import Seed

CHIP_SENSITIVITIES = [
    ("cc2420", -95),
    ("nrf52840", -100),
    (CHIP, -95),
    (CHIP | {"sensitivity_dbm": -85}, -85),
]


def compute_oqpsk_success(snr, wire_bytes):
    terms = ((-1) ** k * math.comb(16, k) * np.exp(20 * snr * (1 / k - 1)) for k in range(2, 17))
    return (1 - sum(terms) / 30) ** (8 * wire_bytes)


def compute_tossim_success(snr_db):
    return (1 - math.erfc(0.9794 * (snr_db - 2.3851) / math.sqrt(2)) / 2) ** 46


def build_tossim_star(directory, gains_db, floor_dbm=-100):
    """Return a network read from a TOSSIM file, with a link of each of `gains_db` into sensor 0."""
    rows = [f"gain {sender} 0 {gain}" for sender, gain in enumerate(gains_db, 1)]
    if floor_dbm is not None:
        rows.append(f"noise 0 {floor_dbm} 4")
    (path := directory / "topology.txt").write_text("\n".join(rows))
    return MeasuredLinks(path=path, disconnected="keep").build_network(Seed())


@pytest.mark.parametrize(("chip", "sensitivity_dbm"), CHIP_SENSITIVITIES)
def test_one_percent_of_20_byte_frames_are_lost_at_the_sensitivity(chip, sensitivity_dbm):
    snr = Channel(build_inward_star(gain_db=[sensitivity_dbm]), Radio(chip=chip), Seed()).snr
    assert compute_oqpsk_success(snr, 20 + 6) == pytest.approx(0.99, abs=1e-5)


def test_an_explicit_noise_floor_overrides_the_sensitivity():
    radio = Radio(chip="nrf52840", noise_floor_dbm=-107)
    assert Channel(build_inward_star(gain_db=[-97]), radio, Seed()).snr == pytest.approx(10)


@pytest.mark.parametrize("payload_bytes", [1, 116])
def test_tossim_links_follow_its_curve_at_any_frame_length(tmp_path, payload_bytes):
    snr_db = np.array([2, 3, 4, 4.5, 5, 6, 20])
    link_layer = create_link_layer(build_tossim_star(tmp_path, snr_db - 100), payload_bytes)
    expected = [*map(compute_tossim_success, snr_db)]
    np.testing.assert_allclose(expected[:3], [0, 0, 0.07], atol=0.005)
    np.testing.assert_allclose(sample_deliveries(link_layer, 40_000).mean(axis=0), expected, atol=0.01)
    np.testing.assert_allclose(link_layer.channel.link_delivery, expected, atol=1e-12)


def test_a_tossim_file_without_noise_rows_keeps_the_sensitivity(tmp_path):
    link_layer = create_link_layer(build_tossim_star(tmp_path, [-95], floor_dbm=None))
    assert sample_deliveries(link_layer, 100_000).mean() == pytest.approx(0.99, abs=0.001)


@pytest.mark.parametrize("advantage_db", [0, 4.5, 10])
def test_csma_interference_on_tossim_links_follows_its_curve(tmp_path, advantage_db):
    # Full frames of hidden senders always overlap, and each sender is first in half of the rounds.
    network = build_tossim_star(tmp_path, [-50, -50 - advantage_db])
    link_layer = create_link_layer(network, 116, senders=[1, 2], mac="csma")
    expected = [compute_tossim_success(advantage_db) / 2, 0]
    np.testing.assert_allclose(sample_deliveries(link_layer, 20_000).mean(axis=0), expected, atol=0.015)


def test_an_undecodable_tossim_frame_does_not_occupy_the_receiver(tmp_path):
    link_layer = create_link_layer(build_tossim_star(tmp_path, [-50, -99]), 116, senders=[1, 2], mac="csma")
    assert sample_deliveries(link_layer, 2000).mean(axis=0).tolist() == [1, 0]


@pytest.mark.parametrize("chip", [chip for chip, _ in CHIP_SENSITIVITIES])
def test_without_shadowing_the_longest_link_is_3_db_above_the_sensitivity(chip):
    radio = Radio(chip=chip, path_loss={"shadowing_db": 0, "asymmetry_db": 0})
    snr = Channel(build_geometric_network(), radio, Seed()).snr.min()
    assert compute_oqpsk_success(snr / 10**0.3, 26) == pytest.approx(0.99, abs=1e-5)


@pytest.mark.parametrize("directed", [False, True])
def test_the_weakest_link_of_a_line_is_at_the_sensitivity(directed):
    source = np.arange(200)
    angle = 2 * np.pi * source / 200
    positions = np.c_[np.cos(angle), np.sin(angle)]
    if directed:
        network = Network.from_links(source, source, np.roll(source, 1), positions)
    else:
        network = Network.from_pairs(source, np.c_[source[:-1], source[1:]], positions)
    snr = Channel(network, Radio(path_loss={}), Seed()).snr.min()
    assert compute_oqpsk_success(snr, 26) == pytest.approx(0.99, abs=1e-5)


@pytest.mark.parametrize("chip", ["cc2420", "nrf52840"])
@pytest.mark.parametrize(
    "network",
    [
        make_network_section("ring", 10),
        make_network_section("grid", 25),
        make_network_section("geometric", 30, radius=0.35),
    ],
    ids=str,
)
def test_the_default_path_loss_gives_usable_networks_with_lossy_links(network, chip):
    deliveries = []
    for seed in range(8):
        result = run_quietly(network, radio={"path_loss": {}, "chip": chip}, seed=seed)
        links = result.links
        reliable = links[links["delivery"] > 0.9]
        graph = nx.from_pandas_edgelist(reliable, create_using=nx.DiGraph)
        assert len(graph) == network["sensors"]
        assert nx.is_strongly_connected(graph)
        assert result.summary["converged"]
        assert result.summary["rounds"] < 10_000
        deliveries += list(links["delivery"])
    assert 0.03 < np.mean(np.array(deliveries) < 0.9) < 0.3
