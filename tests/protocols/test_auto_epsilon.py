"""`protocol.epsilon: auto` for `hk`."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import wsnsim
from tests.helpers import ROOT, compute_co_membership, get_outputs, get_shared_path, run_quietly
from wsnsim.clustering.epsilon import choose_epsilon
from wsnsim.errors import InputError

TRUTH = np.arange(18) % 3
POINTS = np.array([[0, 0], [0, 10], [12, 3]])[TRUTH] + np.random.default_rng(0).normal(0, 0.5, (18, 2))


def run_hk(epsilon, method, points=POINTS, **sections):
    protocol = {"kind": "hk", "epsilon": epsilon, "method": method}
    return run_quietly({"kind": "grid", "sensors": len(points)}, protocol, points.tolist(), **sections)


@pytest.mark.parametrize("method", ["centralized", "flood", "consensus"])
def test_auto_equals_a_run_with_the_chosen_value(method):
    actual = run_hk("auto", method)
    epsilon = choose_epsilon(POINTS).best.epsilon
    assert actual.summary["metrics"]["epsilon"] == epsilon
    expected = run_hk(epsilon, method)
    assert actual.summary["converged"]
    assert actual.summary["metrics"] == expected.summary["metrics"]
    assert np.array_equal(get_outputs(actual), get_outputs(expected))
    assert (compute_co_membership(actual.sensors["cluster"]) == compute_co_membership(TRUTH)).all()
    assert (actual.summary["frames_sent"] > expected.summary["frames_sent"]) == (method == "consensus")


@pytest.mark.parametrize("method", ["flood", "consensus"])
def test_sensors_agree_on_epsilon_under_noise(method):
    result = run_hk("auto", method, radio={"noise": 0.001})
    assert result.summary["converged"]
    assert (compute_co_membership(result.sensors["cluster"]) == compute_co_membership(TRUTH)).all()


@pytest.mark.parametrize("points", [np.ones((4, 2)), np.ones((1, 1)), np.array([[0.0], [1.0]])], ids=str)
def test_readings_without_clusters_give_a_converged_run(points):
    assert run_hk("auto", "flood", points).summary["converged"]


def test_one_dimensional_clusters_are_not_split():
    points = np.random.default_rng(0).normal(np.arange(200) % 3 * 10, 0.7)[:, None]
    assert choose_epsilon(points).best.count_clusters() == 3


def test_a_few_readings_can_form_several_clusters():
    assert choose_epsilon(POINTS[:8]).best.count_clusters() == 3


def test_a_gross_outlier_does_not_merge_the_clusters():
    assert choose_epsilon(np.vstack([POINTS, [1e6, 1e6]])).best.count_clusters() == 4


@pytest.mark.parametrize("name", ["hepta", "tetra", "r15"])
def test_auto_finds_the_true_partition_of_public_sets(name):
    points, truth = (np.loadtxt(get_shared_path(f"data/benchmarks/{name}.{part}.gz")) for part in ("data", "labels0"))
    assert adjusted_rand_score(truth, run_hk("auto", "centralized", points).sensors["cluster"]) > 0.98


def test_check_prints_the_choice_of_a_run(cli):
    path = ROOT / "scenarios" / "hk-fig6.yaml"
    result = wsnsim.run(path, settings={"protocol.epsilon": "auto", "protocol.method": "flood"})
    assert f"auto is {result.summary['metrics']['epsilon']:g}:" in cli("check", path).out


@pytest.mark.parametrize(("epsilon", "message"), [("atuo", "a number or auto"), (0, "0"), (True, "a number or auto")])
def test_an_invalid_epsilon_gives_one_error(epsilon, message):
    with pytest.raises(InputError, match=f"protocol.epsilon: .*{message}") as error:
        run_hk(epsilon, "flood")
    assert str(error.value).count("protocol.epsilon") == 1
