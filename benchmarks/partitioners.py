"""each partitioner's NMI on the same local clusterings, as a mean over six splits of the data"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from sklearn import datasets

import wsnsim
from wsnsim.clustering.partitioner import PARTITIONERS


def generate_datasets():
    for name in ("digits", "iris", "wine", "breast_cancer"):
        yield name, getattr(datasets, f"load_{name}")(return_X_y=True)
    yield "moons", datasets.make_moons(600, noise=0.08, random_state=0)
    yield "20 blobs", datasets.make_blobs(1000, 6, centers=20, cluster_std=2.5, random_state=0)
    yield "unequal blobs", datasets.make_blobs([600, 300, 50, 50], 4, cluster_std=2, random_state=0)


def compute_scores(directory, object_fraction, feature_fraction):
    scenario = {
        "network": {"kind": "ring", "sensors": 10},
        "data": {"kind": "file", "path": directory / "x.npy", "truth_file": directory / "y.npy"},
        "protocol": {"kind": "ensemble", "objects": object_fraction, "features": feature_fraction},
    }
    results = (wsnsim.run(scenario, settings={"protocol.partitioner": kind}) for kind in PARTITIONERS.models)
    return [result.summary["metrics"]["nmi"] for result in results]


def format_row(label, cells):
    return f"{label:<16}" + "".join(f"{cell:>10}" for cell in cells)


def generate_rows():
    yield format_row("", PARTITIONERS.models)
    means = []
    with tempfile.TemporaryDirectory() as temporary:
        for name, (points, truth) in generate_datasets():
            np.save(Path(temporary, "x.npy"), points)
            np.save(Path(temporary, "y.npy"), truth)
            splits = product((0.2, 0.5, 1), (0.5, 1))
            means.append(np.mean([compute_scores(Path(temporary), *split) for split in splits], axis=0))
            yield format_row(name, map("{:.3f}".format, means[-1]))
    yield format_row("mean", map("{:.3f}".format, np.mean(means, axis=0)))
