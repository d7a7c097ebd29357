"""Links that change between rounds."""

import numpy as np
import pytest

import wsnsim
from tests.helpers import get_outputs, make_network_section, run_quietly
from wsnsim.engine.link.layer import LinkLayer
from wsnsim.network.graph import Network
from wsnsim.radio.channel import Channel


@pytest.mark.parametrize("radio", [{}, {"loss": 1e-12}])
def test_exchange_and_send_follow_a_new_channel(monkeypatch, radio):
    link_layers, initialize = [], LinkLayer.__init__

    def capture_link_layer(self, channel):
        initialize(self, channel)
        link_layers.append(self)

    def list_senders(sensor):
        before = yield from sensor.exchange(1.0)
        if sensor.id == 0:
            channel = link_layers[0].channel
            star = Network.from_pairs(channel.network.ids, np.array([[3, 0], [3, 1], [3, 2]]))
            link_layers[0].set_channel(Channel(star, channel.radio, channel.seed))
        after = yield from sensor.exchange(1.0)
        yield from sensor.send(1.0)
        senders = []
        while message := (yield from sensor.receive(1)):
            senders.append(message.sender)
        return " ".join("".join(map(str, sorted(ids))) for ids in (before, after, senders))

    monkeypatch.setattr(LinkLayer, "__init__", capture_link_layer)
    result = run_quietly(make_network_section("line", 4), list_senders, radio=radio)
    assert get_outputs(result).ravel().tolist() == ["1 3 3", "02 3 3", "13 3 3", "2 012 012"]
    assert result.sensors["messages_received"].tolist() == [3, 4, 4, 7]
    assert result.summary["messages_received"] == 18


def test_an_unknown_mac_is_refused():
    with pytest.raises(wsnsim.InputError, match=r"radio\.mac: should be 'tdma' or 'csma', not 'aloha'"):
        run_quietly(make_network_section("line", 2), radio={"mac": "aloha"})
