"""Zipped keys, and the labels of a key's values."""

from pathlib import Path

import networkx as nx
import pytest

import wsnsim

pytestmark = [pytest.mark.usefixtures("executed_jobs"), pytest.mark.filterwarnings("ignore::UserWarning")]
SCENARIO = {"network": {"kind": "ring", "sensors": 6}, "protocol": "average"}
SCENARIO_YAML = "network: {kind: ring, sensors: 6}\nprotocol: average\n"


def test_zipped_keys_form_one_dimension():
    vary = {"network.kind": ["ring", "ring", "star"], "radio.loss": [0, 0.2], "network.sensors": [4, 5, 6]}
    sweep = wsnsim.sweep(SCENARIO, vary=vary, zip=[["network.kind", "network.sensors"]], replicates=2)
    assert sweep.points["links_mean"].tolist() == [8, 8, 10, 10, 10, 10]
    assert sweep.points["radio.loss"].tolist() == [0, 0.2] * 3
    assert wsnsim.compare(sweep, "network.sensors", figures=["links"])["difference"].tolist() == [2] * 4
    assert wsnsim.compare(sweep, "radio.loss", figures=["links"])["difference"].tolist() == [0] * 3
    with pytest.raises(wsnsim.InputError, match="exactly one value"):
        wsnsim.compare(sweep, "network.kind", baseline="ring")
    ax = sweep.plot("rounds-map").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ring, 4", "ring, 5", "star, 6"]
    assert sweep.plot("rounds", x="network.sensors").axes[0].get_xlabel() == "network.sensors"


def test_zip_option_and_set(cli):
    Path("s.yaml").write_text(SCENARIO_YAML + "sweep: {vary: {seed: [1, 2], radio.loss: [0, 0.1]}}")
    options = "sweep", "s.yaml", "--zip", "seed,radio.loss", "--no-plots", "--force", "--out", "o"
    assert cli(*options).status == 0
    assert wsnsim.load("o").runs[["seed", "radio.loss"]].to_numpy().tolist() == [[1, 0], [2, 0.1]]
    assert cli(*options, "--set", "seed=3").status == 0
    assert wsnsim.load("o").dimensions == [["radio.loss"]]


@pytest.mark.parametrize(
    ("seeds", "keys", "message"),
    [
        ("[1, 2, 3]", "[seed, radio.loss]", "seed has 3, radio.loss has 2"),
        ("[1, 1]", "[seed, radio.loss]", "include 1, 0 twice"),
        ("[1, 2]", "[[sed, radio.loss]]", "'sed' is not varied"),
        ("[1, 2]", "[[seed, radio.loss], [seed, radio.loss]]", "lists 'seed' twice"),
        ("[1, 2]", "[[radio.loss]]", "two or more keys"),
        ("[1, 2]", "7", "list"),
    ],
)
def test_invalid_zip_names_its_line(cli, seeds, keys, message):
    Path("s.yaml").write_text(SCENARIO_YAML + f"sweep:\n  vary: {{seed: {seeds}, radio.loss: [0, 0]}}\n  zip: {keys}")
    error = cli("check", "s.yaml").err
    assert "s.yaml:5: sweep.zip" in error
    assert message in error


def test_graphs_are_labeled_by_name_or_by_what_differs():
    named = nx.cycle_graph(5)
    named.name = "<b>cycle</b>"
    sweep = wsnsim.sweep(SCENARIO, vary={"network": [named, nx.cycle_graph(30), nx.wheel_graph(30), nx.path_graph(30)]})
    expected = ["<b>cycle</b>", "30 edges, 30 ids", "58 edges, 30 ids", "29 edges, 30 ids"]
    assert sweep.labels("network") == sweep.runs["network"].tolist() == expected
    assert "&lt;b&gt;cycle" in sweep._repr_html_()
    assert "<b>cycle" not in sweep._repr_html_()
