"""The first scenarios of `python -m tests.differential`, and tests of the properties themselves."""

import pytest

import wsnsim
from tests.differential.properties import check_engines_agree, check_result
from tests.differential.runner import find_coverage_gaps, run_scenario
from tests.differential.scenarios import Scenario, generate_scenario

SCENARIO_COUNT = 140


def test_random_scenarios_satisfy_all_properties():
    reports = [run_scenario(index) for index in range(SCENARIO_COUNT)]
    violations = [report.format_violation() for report in reports if report.violation]
    assert not violations, "\n".join(violations)
    assert not find_coverage_gaps(reports)


def test_a_scenario_depends_on_its_index_alone():
    forward = [generate_scenario(index) for index in range(50)]
    assert forward[::-1] == [generate_scenario(index) for index in reversed(range(50))]


@pytest.mark.parametrize(
    "protocol",
    [
        {"kind": "average"},
        {"kind": "maximum"},
        {"kind": "size"},
        {"kind": "hk", "epsilon": 0.3},
        {"kind": "kmeans", "clusters": 2},
    ],
    ids=lambda protocol: protocol["kind"],
)
def test_the_properties_detect_a_perturbed_output(protocol):
    settings = {"network": {"kind": "ring", "sensors": 5}, "protocol": protocol}
    scenario, original, perturbed = Scenario(0, settings), *map(wsnsim.run, [settings] * 2)
    check_result(scenario, original)
    perturbed.sensors["output_0"] += 1e-6
    with pytest.raises(AssertionError, match=protocol["kind"]):
        check_result(scenario, perturbed)
    with pytest.raises(AssertionError, match="output_0"):
        check_engines_agree(original, perturbed)
