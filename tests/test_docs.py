"""The manual's examples run, its quoted output is current, and its links resolve."""

import gzip
import re
import shlex
import sys
import types
from pathlib import Path

import pandas as pd
import pytest
import yaml

import wsnsim
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("results/*.md")]


def find_code_blocks(page, language):
    fenced = rf"^```{language}\n(.*?)^```"
    return re.findall(fenced, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def find_python_examples(page):
    return [code for code in find_code_blocks(page, "python") if "SLURMCluster" not in code]


@pytest.mark.parametrize("page", list(filter(find_python_examples, PAGES)), ids=lambda page: page.name)
def test_python_examples_run(page, cli, monkeypatch):
    assert cli("init", ".").status == 0
    script = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)
    for code in find_python_examples(page):
        exec(compile(code, page.name, "exec"), vars(script))
    for result in (value for value in vars(script).values() if isinstance(value, wsnsim.Result)):
        assert result.summary["converged"] is (None if page.name == "README.md" else True)


def write_example_inputs():
    """Write a small file for each name that a YAML example reads, with the sensors 0 and 1."""
    words = [f"blob{number}" for number in range(499)] + ["city", "sky", "hawaii"]
    texts = {
        "stations.csv": "code,X,Y\n0,8,50\n1,8.01,50\n",
        "mote_locs.txt": "0 0 0\n1 5 0\n",
        "connectivity.txt": "0 1 0.5\n1 0 0.8\n",
        "adjacency.csv": ",0,1\n0,0,1\n1,1,0\n",
        "backbone.gml": "graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 ] ]",
        "export.csv": "id;level\n0;1,5\n1;2,5\n",
        "log.csv": "time,node,temperature,humidity,pressure,pollutant,flag,room\n"
        "2024-03-01 09:00,0,20,40,990,8,ok,hall\n2024-03-01 09:00,1,21,45,995,8,ok,hall\n",
        "images.csv": pd.DataFrame([[row] * 502 for row in range(60)], columns=words).to_csv(index=False),
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    trace = (
        '{"channels": [11]}\ndatetime,src,dst,channel,mean_rssi,pdr,tx_count\n'
        "2018-01-11T16:32:22.0,0,1,11,-70,0.9,100\n2018-01-11T16:32:22.0,1,0,11,-70,0.8,100\n"
    )
    Path("grenoble.k7.gz").write_bytes(gzip.compress(trace.encode()))
    survey = pd.DataFrame({"id": [0, 1], "x": [0, 5], "y": [0, 0], "status": "active"})
    survey.to_excel("survey.xlsx", sheet_name="Floor 2", index=False)


def complete_scenario(example):
    """Return a complete scenario that contains the partial `example`."""
    if "where" in example:
        example = {"data": {"kind": "file", "path": "log.csv", **example}}
    if "clusterer" in example:
        example = {"protocol": {"kind": "ensemble", **example}}
    if "views" in example.get("protocol", {}):
        example["protocol"]["clusters"] = 2
        example["data"] = {"kind": "file", "path": "images.csv"}
    sensors = 2 if example.get("data", {}).get("path") == "log.csv" else 12
    network = {"kind": "geometric", "sensors": sensors, "radius": 2}
    return {"network": network, "protocol": "average"} | example


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, text in enumerate(find_code_blocks(page, "yaml"))
        if page.name != "tutorial.md"
    ],
)
def test_yaml_examples_are_valid(text, cli):
    write_example_inputs()
    Path("example.yaml").write_text(yaml.safe_dump(complete_scenario(yaml.safe_load(text))))
    outcome = cli("check", "example.yaml")
    assert outcome.status == 0, outcome.err


def run_page_commands(page, cli):
    """Run the commands of `page` with `cli`, except those that need a cluster."""
    lines = [line for block in find_code_blocks(page, "sh") for line in block.splitlines()]
    commands = [line for line in lines if line.startswith("wsnsim ") and "--scheduler" not in line]
    assert commands
    for command in commands:
        outcome = cli(*shlex.split(command, comments=True)[1:])
        assert outcome.status == 0, f"{command}: {outcome.err}"


def test_readme_commands_run(cli):
    run_page_commands(ROOT / "README.md", cli)
    assert wsnsim.load("results/hk-demo").summary["converged"]


def test_sweep_commands_run(cli):
    assert cli("init", ".").status == 0
    run_page_commands(ROOT / "docs/sweeps.md", cli)
    assert wsnsim.load("results/average-row-17").summary["converged"]


def test_tutorial_reproduces_its_table(cli):
    page = ROOT / "docs/tutorial.md"
    for language, suffix in (("yaml", "yaml"), ("python", "py")):
        for stem, text in zip(("alarm", "gradients"), find_code_blocks(page, language), strict=True):
            Path(f"{stem}.{suffix}").write_text(text)
    run_page_commands(page, cli)
    assert sum(len(path.read_text().splitlines()) for path in Path().glob("gradients.*")) < 40
    comparison = wsnsim.load("results/gradients-sweep")
    descent_error, tracking_error = comparison.points["error_mean"]
    assert descent_error > 0.01
    assert tracking_error < 1e-4
    (ax,) = comparison.plot("curves").axes
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.collections)) == ("bytes sent", "error", 2)
    assert Path("results/gradients-sweep/plots/curves.png").is_file()
    assert (wsnsim.load("results/alarm").state["value_0"].dropna() % 1 == 0).all()
    points = wsnsim.load("results/alarm-sweep").points
    points = points.set_index(["protocol.enough", "protocol.wait_s"])
    table = re.findall(r"^\| (.*) \|$", page.read_text("utf-8"), re.MULTILINE)
    names, *rows = (line.replace("`", "").split(" | ") for line in table)
    assert rows
    for enough, wait_s, *cells in rows:
        point = points.loc[int(enough), float(wait_s)]
        for name, cell in zip(names[2:], cells, strict=True):
            assert f"{point[f'{name}_mean']:.{len(cell.partition('.')[2])}f}" == cell, name


def test_check_prints_quoted_epsilon_hint(cli):
    (quoted,) = re.findall(r"^epsilon +(auto is .*)", (ROOT / "docs/hk.md").read_text("utf-8"), re.M)
    assert quoted in cli("check", ROOT / "scenarios/hk-demo.yaml").out


def find_anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in find_anchors(target), f"{name}#{anchor}"


def test_readme_lists_every_page():
    listed = re.findall(r"\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text("utf-8"))
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_networkx_example_round_trips():
    (code,) = (code for code in find_python_examples(ROOT / "docs/networks.md") if "petersen" in code)
    exec(code, names := {})
    graph = names["result"].to_networkx()
    assert set(graph.edges) == set(names["nx"].petersen_graph().to_directed().edges)
    assert graph.nodes[3]["output_0"] == names["result"].sensors["output_0"][3]
