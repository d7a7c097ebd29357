"""`method: tree` of the built-in protocols."""

import numpy as np
import pytest

import wsnsim
from tests.engine.routing.scenarios import CONDITIONS, check_scenario, draw_scenario
from tests.engine.routing.test_calls import GRID, write_links, write_readings
from tests.helpers import get_outputs, run_quietly
from wsnsim import api
from wsnsim.simulation.setup import Setup
from wsnsim.simulation.tree import estimate_tree_calls

DEMO = {
    "network": {"kind": "geometric", "sensors": 60, "radius": 0.28},
    "radio": {"loss": 0.1},
    "data": {"kind": "positions"},
    "protocol": {"kind": "hk", "epsilon": 0.2, "method": "tree"},
    "failures": [],
}
AVERAGE = {"kind": "average", "method": "tree"}


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_demo_is_exact_within_its_budget(seed):
    summary = check_scenario(DEMO | {"seed": seed}).summary
    assert summary["bytes_sent"] <= 40_000
    assert summary["time_s"] <= 3
    assert summary["energy_j"] <= 10


@pytest.mark.parametrize("condition", CONDITIONS)
def test_random_scenarios_are_exact(condition):
    for seed in (0, 2) if condition == "grenoble" else range(5):
        check_scenario(draw_scenario(condition, seed))


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "kmeans", "clusters": 3, "restarts": 2},
        {"kind": "hk", "epsilon": "auto", "refine": True, "min_size": 2},
    ],
    ids=str,
)
def test_outputs_and_metrics_equal_the_centralized_ones(tmp_path, protocol):
    data = write_readings(tmp_path, [1, 2, 3, 7, 8, 13, 14, 15])
    tree, centralized = (
        run_quietly(GRID, protocol | {"method": method}, data=data, radio={"loss": 0.3, "noise": 1.0})
        for method in ("tree", "centralized")
    )
    assert np.array_equal(get_outputs(tree), get_outputs(centralized), equal_nan=True)
    assert tree.summary["metrics"] == centralized.summary["metrics"]


def test_size_does_not_assume_the_size():
    result = run_quietly(GRID | {"sink": 3}, {"kind": "size", "method": "tree"})
    assert "network_size" not in result.summary["assumptions"]
    assert result.sensors.query("leader == 1")["id"].tolist() == [3]


def test_a_network_without_a_two_way_tree_is_refused(tmp_path):
    network = write_links(tmp_path, {(0, 1): 1.0, (1, 0): 1.0, (1, 2): 1.0, (2, 0): 1.0})
    with pytest.raises(wsnsim.InputError, match="no two-way tree exists: sensor 2 cannot reach the sink 0"):
        run_quietly(network, AVERAGE)


@pytest.mark.parametrize(("sink", "message"), [(99, "has no sensor 99"), (0, "sensor 0 is a relay")])
def test_an_invalid_sink_is_refused(tmp_path, sink, message):
    with pytest.raises(wsnsim.InputError, match=f"network.sink.*{message}"):
        run_quietly(GRID | {"sink": sink}, AVERAGE, data=write_readings(tmp_path, [1, 2]))


def test_the_tree_is_saved(tmp_path):
    scenario = {"network": GRID, "protocol": AVERAGE, "failures": [{"sensor": 5, "at_s": 0}]}
    wsnsim.run(scenario, out=tmp_path / "out", plots=False)
    sensors = wsnsim.load(tmp_path / "out").sensors.set_index("id")
    assert sensors.index[sensors["parent"].isna()].tolist() == [0, 5]
    children = sensors.dropna(subset="parent")
    assert (children["depth"].to_numpy() == sensors.loc[children["parent"], "depth"].to_numpy() + 1).all()


@pytest.mark.parametrize("radio", [{}, {"loss": 0.4}, {"mac": "csma"}], ids=str)
@pytest.mark.parametrize("protocol", [DEMO["protocol"], AVERAGE, {"kind": "size", "method": "tree"}], ids=str)
def test_estimates_are_within_a_factor_of_two(protocol, radio):
    scenario = DEMO | {"protocol": protocol, "radio": radio}
    setup = Setup.from_scenario(api.validate_document(api.read_document(scenario, None)))
    calls = setup.scenario.protocol.estimate_tree_workload(setup.readings, setup.deployment)
    cost = estimate_tree_calls(calls, setup.scenario, setup.plan.channel, setup.readings)
    summary = run_quietly(**scenario).summary
    for name, estimate in cost._asdict().items():
        assert 0.5 < estimate / summary[name] < 2, name
