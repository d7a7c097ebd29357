"""The estimates of each method, against runs."""

import pytest

import wsnsim
from tests.helpers import ROOT
from wsnsim import api
from wsnsim.simulation.comparison import compare_methods
from wsnsim.simulation.setup import Setup

DEMO = ROOT / "scenarios/hk-demo.yaml"
RING = {"network": {"kind": "ring", "sensors": 12}, "protocol": {"kind": "average"}}


def compare_scenario(scenario, settings=None):
    setup = Setup.from_scenario(api.validate_document(api.read_document(scenario, settings)))
    return {entry.method: entry for entry in compare_methods(setup, None)}


@pytest.mark.parametrize(("scenario", "method"), [(DEMO, "flood"), (DEMO, "tree"), (RING, "consensus")])
@pytest.mark.parametrize("settings", [{}, {"protocol.period_s": 60, "protocol.duration_s": 180}])
def test_estimates_are_near_a_run(scenario, method, settings):
    estimate = compare_scenario(scenario, settings)[method].estimate
    summary = wsnsim.run(scenario, settings=settings | {"protocol.method": method}).summary
    for name in ("bytes_sent", "time_s", "energy_j"):
        assert getattr(estimate, name) == pytest.approx(summary[name], rel=0.35), name


def test_skipped_periods_cost_nothing():
    once = compare_scenario(RING)["consensus"].estimate
    period_s = once.time_s / 2.5
    periodic = compare_scenario(RING, {"protocol.period_s": period_s, "protocol.duration_s": 5.5 * period_s})
    assert periodic["consensus"].estimate.bytes_sent == 2 * once.bytes_sent


def test_method_that_cannot_run_has_its_cause():
    estimates = compare_scenario(
        RING, {"network": {"kind": "edges", "directed": True, "edges": [[0, 1], [1, 2], [2, 0]]}}
    )
    assert estimates["tree"].cause.startswith("cannot run: no two-way tree exists")
    assert estimates["consensus"].estimate


def test_check_marks_the_selected_method(cli):
    lines = cli("check", DEMO, "--set", "protocol.method=tree").out.splitlines()
    assert [line[2:13].strip() for line in lines[-4:]] == ["consensus", "flood", "* tree", "gossip"]
    assert not any("nothing is sent" in line for line in lines)


def test_run_names_only_a_method_that_is_100_times_cheaper(cli):
    assert "--set protocol.method=tree" in cli("run", DEMO, "--no-plots").out
    assert "cheaper" not in cli("run", DEMO, "--no-plots", "--set", "protocol.method=flood").out
