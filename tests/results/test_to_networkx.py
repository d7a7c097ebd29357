"""`Result.to_networkx`, and the graph as the network of another run."""

import networkx as nx
import pandas as pd
import pytest

import wsnsim


def run_briefly(network, **sections):
    return wsnsim.run({"network": network, "protocol": "maximum", "engine": "events", **sections})


@pytest.mark.parametrize(
    "network",
    [
        {"kind": "geometric", "positions": [[0, 0, 1], [0, 1, 0], [2, 1, 0]], "radius": 2},
        {"kind": "edges", "edges": [["b", "a"], ["a", "c"], ["c", "b"]], "directed": True, "delivery": [1, 0.5, 0.8]},
    ],
)
def test_round_trip_keeps_ids_positions_and_delivery(network, tmp_path):
    first = run_briefly(network, radio={"loss": 0.5})
    assert max(delivery for *_, delivery in first.to_networkx().edges(data="delivery")) == 0.5
    nx.write_graphml(first.to_networkx(), path := tmp_path / "network.graphml")
    for second in run_briefly(first.to_networkx()), run_briefly({"kind": "edges", "path": path}):
        pd.testing.assert_frame_equal(second.links, first.links)
        pd.testing.assert_frame_equal(*(run.sensors.filter(["id", "x", "y", "z"]) for run in (first, second)))
        assert second.sensors["messages_received"].sum() < 0.8 * second.sensors["messages_sent"].sum() * 4 / 3
