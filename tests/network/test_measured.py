"""Networks from measured links and from other simulators' files."""

import numpy as np
import pytest

from tests.network.test_topologies import build_topology, get_link_set
from wsnsim.errors import InputError
from wsnsim.readers.formats import k7

TRACE = """{"channels": [11, 12, 13, 14], "node_count": 3}
datetime,src,dst,channel,mean_rssi,pdr,tx_count
2018-01-11 16:00:00,0,1,11,-70,1.0,100
2018-01-11 16:00:10,0,1,12,-70,0.6,100
2018-01-11 16:00:10,1,0,,,0.5,
2018-01-11 16:00:10,1,2,,,0.0,
2018-01-11 16:00:40,0,1,11,-70,0.2,100
"""
COOJA = """<?xml version="1.0"?><simconf><simulation>
<radiomedium>org.contikios.cooja.radiomediums.UDGM<transmitting_range>50</transmitting_range>
<success_ratio_tx>0.5</success_ratio_tx><success_ratio_rx>0.2</success_ratio_rx></radiomedium>
<motetype><mote><interface_config><pos x="25" y="0"/></interface_config>
<interface_config><id>2</id></interface_config></mote></motetype>
<mote><interface_config><x>0</x><y>0</y><z>0</z></interface_config>
<interface_config><id>1</id></interface_config></mote>
</simulation><plugin><mote>0</mote></plugin></simconf>
"""


@pytest.fixture
def build_measured(tmp_path):
    def build_from_text(text, **keys):
        (path := tmp_path / "links").write_text(text)
        return build_topology("measured", path=path, **{"disconnected": "keep", **keys})

    return build_from_text


def get_link_values(network, name="delivery"):
    endpoints = zip(network.ids[network.source], network.ids[network.target], strict=True)
    return dict(zip(endpoints, getattr(network.measurements, name).T.tolist(), strict=True))


def test_k7_counts_channels_without_a_record_as_zero(build_measured):
    network = build_measured(TRACE)
    assert network.ids.tolist() == [0, 1, 2]
    assert get_link_values(network) == pytest.approx({(0, 1): (0.6 + 0.6) / 4, (1, 0): 0.5})
    assert get_link_values(build_measured(TRACE, channels=13)) == {(1, 0): 0.5}


def test_k7_replay_applies_each_record_until_the_next(build_measured, monkeypatch):
    network = build_measured(TRACE, replay=True)
    assert network.measurements.times_s.tolist() == [0, 40, 80]
    assert get_link_values(network, "delivery_trace") == {(0, 1): [0.4, 0.2], (1, 0): [0.5, 0.5]}
    assert get_link_values(network) == pytest.approx(get_link_values(build_measured(TRACE)))
    assert build_measured(TRACE, replay=True, start_s=30).measurements.times_s.tolist() == [0, 10, 50]
    monkeypatch.setattr(k7, "MAX_REPLAYED_VALUES", 3)
    assert build_measured(TRACE, replay=True).measurements.delivery_trace.shape == (1, 2)


@pytest.mark.parametrize(
    "text",
    [
        " 1 1 0.0\n 1 2 0.25\n 2 3 \n 2 1 0.5\n 1 3 0\n",
        "PDR (%);dst;src;rssi\n25;2;1;-80\n50;1;2;-70\n0;3;1;\n",
    ],
)
def test_links_with_zero_delivery_are_dropped(build_measured, text):
    network = build_measured(text)
    assert (network.ids.tolist(), get_link_values(network)) == ([1, 2, 3], {(1, 2): 0.25, (2, 1): 0.5})


def test_gain_links_use_the_receiver_noise_floor(build_measured):
    network = build_measured("# a map\nnoise 2 -105 5\n\ngain\t1 2\t-60.5\ngain 2 1 -70\n")
    assert get_link_values(network, "gain_db") == {(1, 2): -60.5, (2, 1): -70}
    np.testing.assert_equal(get_link_values(network, "noise_floor_dbm"), {(1, 2): -105, (2, 1): np.nan})
    assert get_link_values(build_measured("1 2 -54.0\n2 1 -55\n"), "gain_db") == {(1, 2): -54, (2, 1): -55}


def test_cooja_reception_falls_with_the_square_of_distance(build_measured):
    network = build_measured(COOJA)
    assert network.positions.tolist() == [[0, 0], [25, 0]]
    assert get_link_values(network) == pytest.approx({(1, 2): 0.4, (2, 1): 0.4})


def test_dropped_sensors_need_no_position(build_measured, tmp_path):
    (positions_path := tmp_path / "positions.txt").write_text("2 5 6\n1 3 4\n")
    text = "1 2 1\n2 1 1\n1 0 1\n"
    network = build_measured(text, positions=positions_path, disconnected="largest")
    assert (get_link_set(network), network.positions.tolist()) == ({(1, 2), (2, 1)}, [[3, 4], [5, 6]])
    with pytest.raises(InputError, match="no position for the sensors 0"):
        build_measured(text, positions=positions_path)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("1 2 1\n2 1 1\n1 0 1\n", {"disconnected": None}, "2 strongly connected components"),
        ("1 2 0.5\n2 1 80\n", {}, ":2: column 3 is 80, not a delivery"),
        ("1 2 0.5\n1 2 0.6\n", {}, ":2: this link has another value on line 1"),
        ("src,dst,loss\n1,2,0.5\n", {}, "loss may be a delivery, a loss or a gain"),
        ("1 2\n2 1\n", {}, "use kind: edges"),
        ("1 2 1\n", {"replay": True}, "is for K7 traces"),
        ("gain 1 2 -3\ngian 2 1 -3\n", {}, ":2: TOSSIM rows are"),
        (TRACE.replace("}", ""), {}, ":1: the header of a K7 trace is not JSON"),
        (TRACE, {"channels": 26}, "has 11, 12, 13, 14, not 26"),
        (TRACE, {"replay": True, "start_s": 41}, "after the trace's end"),
        (COOJA.replace("UDGM", "MRM"), {}, "MRM, is no UDGM"),
        (COOJA.replace('"25"', '"far"'), {}, "x of mote 2 is 'far'"),
        (COOJA.replace("<id>2", "<id>1"), {}, "repeated mote ids: 1"),
        (COOJA[:300], {}, ":4: not well-formed XML"),
    ],
)
def test_invalid_file_error_names_the_reason(build_measured, text, keys, message):
    with pytest.raises(InputError, match=message):
        build_measured(text, **keys)


@pytest.mark.parametrize("name", ["pdr (%)", "pdr%", "pdr %", "pdr_%"])
def test_percentage_headers_are_recognized(build_measured, name):
    network = build_measured(f"src,dst,rssi,{name}\n1,2,-80,25\n2,1,-70,50\n")
    assert get_link_values(network) == {(1, 2): 0.25, (2, 1): 0.5}
