"""Round plans under CSMA, over links with a very low delivery probability, and after failures."""

import numpy as np
import pytest

import wsnsim
from tests.consensus.helpers import add_reverse_links, build_network, run_on_links
from tests.helpers import get_inputs, get_outputs, get_states, make_network_section, run_quietly
from wsnsim.radio import survey
from wsnsim.radio.channel import Channel
from wsnsim.radio.frames import FULL_FRAME_BYTES
from wsnsim.radio.mac import RadioStates
from wsnsim.radio.settings import Radio
from wsnsim.randomness import Seed

LINE_OF_FIVE = {(index, index + 1): 0.9 for index in range(4)}
MIDDLE_FAILS = [{"sensor": 2, "at_round": 3}]


@pytest.mark.parametrize(
    ("network", "element_count"),
    [
        (make_network_section("star", 5), 1),
        (make_network_section("star", 14), 1),
        (make_network_section("star", 25), 1),
        (make_network_section("geometric", 30, degree=8), 1),
        (make_network_section("geometric", 30, degree=8), 30),
        (make_network_section("geometric", 40, degree=25), 1),
    ],
    ids=str,
)
def test_csma_average_rounds_are_within_three_times_the_minimum(network, element_count):
    values = np.random.default_rng(0).random((network["sensors"], element_count))
    # With a configured range, every round of the run belongs to the average itself.
    result = run_quietly(network, values=values.tolist(), radio={"mac": "csma"}, consensus={"range": [0, 1]})
    tolerance = 1e-9 * np.ptp(values, axis=0)
    assert (abs(get_outputs(result) - values.mean(axis=0)) <= tolerance).all()
    # The first round within the tolerance is a lower bound on the rounds needed.
    is_converged = (abs(get_states(result) - values.mean(axis=0)) <= tolerance).all(axis=(1, 2))
    assert result.summary["rounds"] <= 3 * np.unique(result.state["round"])[is_converged][0]


def test_noisy_average_runs_on_a_star_whose_hub_receives_no_full_frame():
    assert run_quietly(make_network_section("star", 25), radio={"mac": "csma", "noise": 1e-3}).summary["converged"]


def test_survey_of_two_sensors_loses_the_frames_with_equal_backoffs():
    network = build_network(add_reverse_links({(0, 1): 1}))

    def survey_delivery(seed):
        return Channel(network, Radio(mac="csma"), Seed(seed), frame_bytes=33, frame_count=1).delivery

    deliveries = np.array([survey_delivery(seed) for seed in range(20)])
    assert deliveries.mean() == pytest.approx(7 / 8, abs=0.02)
    assert deliveries.std() > 0
    np.testing.assert_array_equal(survey_delivery(0), deliveries[0])


def test_survey_stays_within_its_budget(monkeypatch):
    monkeypatch.setattr(survey, "_MAX_LINK_FRAMES", 10_000)
    network = build_network(add_reverse_links({(0, leaf): 1 for leaf in range(1, 26)}))
    mac = Channel(network, Radio(mac="csma"), Seed()).create_mac("site survey", RadioStates(network.sensor_count))
    result = survey.survey_links(mac, survey.MAX_SURVEY_FRAMES, FULL_FRAME_BYTES)
    assert result.round_count * network.link_count * survey.MAX_SURVEY_FRAMES == 10_000
    assert result.delivery.min() > 0


@pytest.mark.parametrize("stop", ["planned", "distributed"])
def test_link_that_would_exhaust_the_precision_is_rejected(stop):
    links = add_reverse_links(LINE_OF_FIVE) | {(3, 2): 3e-6}
    with pytest.raises(wsnsim.InputError, match=r"lose the tolerance.*add links.*from 3 to 2"):
        run_on_links(links, consensus={"stop": stop})


def test_weak_link_within_the_round_limit_converges():
    result = run_on_links(add_reverse_links(LINE_OF_FIVE) | {(3, 2): 5e-5})
    assert abs(get_outputs(result) - get_inputs(result).mean()).max() <= 1e-9 * np.ptp(get_inputs(result))


def test_link_whose_delivery_underflows_is_rejected():
    gains = add_reverse_links({(0, 1): -60, (1, 2): -200})
    with pytest.raises(wsnsim.InputError, match=r"link from [12] to [12].*transmit_dbm"):
        run_on_links(gains, quantity="gain_db", radio={"loss": 0.9})


@pytest.mark.parametrize(
    "bypass",
    [{(1, 3): 0.002, (3, 1): 0.002}, {(1, 3): 0.05, (4, 0): 0.05}],
    ids=["weak pair", "one-way links"],
)
@pytest.mark.parametrize("protocol", ["average", "maximum"])
def test_strongly_connected_survivors_agree(bypass, protocol):
    links = add_reverse_links(LINE_OF_FIVE) | bypass
    result = run_on_links(links, protocol, failures=MIDDLE_FAILS)
    assert np.ptp(get_outputs(result)[[0, 1, 3, 4]]) <= 2e-9 * np.ptp(get_inputs(result))


@pytest.mark.parametrize(
    ("bypass", "expected"),
    [({}, "no path of links"), ({(1, 3): 0.5, (3, 1): 1e-8}, "from 3 to 1, whose delivery probability is 1e-08")],
)
def test_shortfall_of_separated_survivors_names_the_cause(bypass, expected):
    summary = run_on_links(add_reverse_links(LINE_OF_FIVE) | bypass, failures=MIDDLE_FAILS).summary
    assert summary["converged"] is False
    assert expected in summary["shortfalls"][0]
