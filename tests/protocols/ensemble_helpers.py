"""Scenario builders and reference matrices for the tests of ensemble clustering."""

import numpy as np

from tests.helpers import ROOT, make_network_section, run_quietly
from wsnsim.scenario import Document

PAPER_LABELS = [
    [1, 1, 1, 2, 2, 3, 3],
    [2, 2, 2, 3, 3, 1, 1],
    [1, 1, 2, 2, 2, 3, 3],
    [1, 2, None, 1, 2, None, None],
]
DIGITS = ROOT / "scenarios" / "ensemble-digits.yaml"
EQ_18_NETWORK = Document.read_file(DIGITS).values["network"]
BLOBS = {"kind": "blobs", "objects": 90, "centers": np.eye(3, 6).tolist(), "spread": 0.05}


def run_on_labels(values, protocol=None, network=None, **sections):
    return run_quietly(
        network or make_network_section("line", len(values)),
        {"kind": "ensemble", **(protocol or {})},
        data={"kind": "labels", "values": values},
        record={"similarity": True},
        **sections,
    )


def run_on_data(protocol=None, data=BLOBS, network=None, **sections):
    protocol = {"kind": "ensemble", **(protocol or {})}
    return run_quietly(network or make_network_section("ring", 4), protocol, data=data, **sections)


def build_local_matrices(values):
    """Return the matrices Z and I of the label lists `values`, each by [sensor, object, object]."""
    seen = [[[None not in (a, b) for a in row] for b in row] for row in values]
    equal = [[[a == b for a in row] for b in row] for row in values]
    return np.array(equal, float) * seen, np.array(seen, float)


def finalize_similarity(co_membership, seen, algorithm):
    """Return eq. (7) or (15), by `algorithm`, of the estimates `co_membership` and `seen`, clipped to [0, 1]."""
    if algorithm == 1:
        return np.maximum(co_membership.clip(0, 1), np.eye(co_membership.shape[1]))
    has_evidence = seen >= 0.01 / len(seen)
    return np.divide(co_membership, seen, out=np.zeros_like(seen), where=has_evidence).clip(0, 1)


def get_labels(result, name="labels"):
    """Return the label table `name` of `result` by [sensor, object], with -1 for a missing label."""
    return result.table(name).iloc[:, 1:].fillna(-1).to_numpy(int).T


def draw_labels(sensor_count, object_count, seed=0):
    drawn = np.random.default_rng(seed).integers(-1, 3, (sensor_count, object_count)).tolist()
    return [[None if label < 0 else label for label in row] for row in drawn]
