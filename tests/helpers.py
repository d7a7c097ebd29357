"""Helpers that run scenarios and read results, and dense reference implementations."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import wsnsim

ROOT = Path(__file__).parents[1]
COUNTS = [
    "rounds",
    "messages_sent",
    "messages_received",
    "frames_sent",
    "frames_received",
    "frames_lost",
    "bytes_sent",
]


def get_shared_path(name):
    """Return the path of the public data file `name` beside the checkout, or skip the test if it is absent."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is absent")
    return path


def run_quietly(network, protocol="average", values=None, **sections):
    """Return the result of a run, without convergence warnings. A callable `protocol` is registered first."""
    if callable(protocol):
        wsnsim.protocol("under_test")(protocol)
        protocol = "under_test"
    if values is not None:
        sections["data"] = {"kind": "values", "values": values}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wsnsim.NotConvergedWarning)
        return wsnsim.run({"network": network, "protocol": protocol, **sections})


def make_network_section(kind, sensors, **keys):
    return {"kind": kind, "sensors": sensors, **keys}


def select_columns(table, prefix):
    return table.filter(regex=f"^{prefix}_").to_numpy()


def get_inputs(result):
    return select_columns(result.sensors, "input")


def get_outputs(result):
    return select_columns(result.sensors, "output")


def get_states(result):
    """Return the states of `result` by [recorded round, sensor, element]."""
    values = select_columns(result.state, "value")
    return values.reshape(-1, result.summary["sensors"], values.shape[1])


def build_adjacency_matrix(result):
    """Return the links of `result` as a dense matrix by [receiver, sender]."""
    index = {name: row for row, name in enumerate(result.sensors["id"])}
    matrix = np.zeros((len(index), len(index)))
    matrix[result.links["target"].map(index), result.links["source"].map(index)] = 1
    return matrix


def run_dense_hk(points, epsilon, steps=None):
    """Return the HK opinions of `points` after `steps` or at the steady state, and the step count."""
    opinions, step_count = np.array(points, float).reshape(len(points), -1), 0
    while step_count != steps:
        is_neighbor = np.linalg.norm(opinions[:, None] - opinions[None], axis=2) <= epsilon * (1 + 1e-9)
        updated = is_neighbor @ opinions / is_neighbor.sum(axis=1, keepdims=True)
        if steps is None and abs(updated - opinions).max() < 1e-10 * epsilon:
            break
        opinions, step_count = updated, step_count + 1
    return opinions, step_count


def compute_co_membership(labels):
    """Return the matrix of the pairs with equal `labels`, which is invariant under relabeling."""
    labels = np.asarray(labels)
    return labels[:, None] == labels[None]


def compute_dense_partition(points, epsilon):
    """Return the co-membership matrix of the HK clusters of `points` for the confidence bound `epsilon`."""
    final = run_dense_hk(points, epsilon)[0]
    return np.linalg.norm(final[:, None] - final[None], axis=2) < epsilon / 2


def assert_same_run(actual, expected, tolerance=1e-9):
    """Assert that two results have identical counts, and tables equal within the absolute `tolerance`."""
    for name in COUNTS:
        assert actual.summary[name] == expected.summary[name], name
    assert actual.summary["converged"] == expected.summary["converged"]
    for name in ("sensors", "rounds", "state"):
        actual_table, expected_table = actual.table(name), expected.table(name)
        assert list(actual_table) == list(expected_table)
        assert actual_table.select_dtypes(exclude=float).equals(expected_table.select_dtypes(exclude=float))
        np.testing.assert_allclose(actual_table.select_dtypes(float), expected_table.select_dtypes(float), 0, tolerance)
