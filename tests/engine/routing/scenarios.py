"""Seeded random scenarios for `method: tree`, checked against NumPy.

`python -m tests.engine.routing.scenarios FIRST END` runs those seeds under every condition.
"""

import sys
from contextlib import suppress

import networkx as nx
import numpy as np
import pytest

import wsnsim
from tests.helpers import (
    compute_co_membership,
    compute_dense_partition,
    get_inputs,
    get_outputs,
    get_shared_path,
    run_quietly,
)

RADIOS = {
    "lossless": {},
    "loss 0.2": {"loss": 0.2},
    "loss 0.5": {"loss": 0.5},
    "bursts": {"loss": 0.3, "burst": 8},
    "csma": {"mac": "csma"},
    "csma, loss 0.5": {"mac": "csma", "loss": 0.5},
}
CONDITIONS = [*RADIOS, "path loss", "grenoble", "failures"]
_PROTOCOLS = [
    {"kind": "average"},
    {"kind": "maximum"},
    {"kind": "size"},
    {"kind": "hk", "epsilon": 0.2},
    {"kind": "kmeans", "clusters": 3},
]


def draw_network(rng):
    count = int(rng.integers(4, 60))
    networks = [
        {"kind": "geometric", "sensors": count, "degree": min(count - 1, int(rng.integers(7, 14)))},
        {"kind": "erdos_renyi", "sensors": count, "probability": min(1, 7 / count)},
        *({"kind": kind, "sensors": count} for kind in ("line", "ring", "star", "complete", "grid")),
    ]
    return networks[rng.choice(len(networks), p=[0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])] | {
        "sink": int(rng.integers(count))
    }


def draw_scenario(condition, seed):
    rng = np.random.default_rng([seed, CONDITIONS.index(condition)])
    network, radio, failures = draw_network(rng), dict(RADIOS.get(condition, {})), []
    if condition == "path loss":
        network = {"kind": "geometric", "sensors": 40, "radius": 0.35}
        radio = {"path_loss": {}, "mac": ("tdma", "csma")[seed % 2]}
    elif condition == "grenoble":
        path = str(get_shared_path("data/k7/grenoble.k7.gz"))
        network = {"kind": "measured", "path": path, "sink": int(rng.integers(50))}
        network |= {"replay": True, "start_s": float(rng.uniform(0, 1e5))} if seed % 2 else {}
        radio = {"mac": "csma"} if seed % 3 == 2 else {}
    elif condition == "failures":
        network, radio = {"kind": "geometric", "sensors": 40, "degree": 9}, dict(rng.choice(list(RADIOS.values())))
        failed_ids = rng.choice(np.arange(1, 40), rng.integers(1, 5), replace=False).tolist()
        failures = [{"sensor": id_, "at_s": float(rng.exponential(0.6))} for id_ in failed_ids]
    return {
        "seed": seed,
        "network": network,
        "radio": radio | {"noise": 0.1 * (seed % 4 == 3)},
        "failures": failures,
        "data": {"dimensions": 2},
        "protocol": _PROTOCOLS[seed % len(_PROTOCOLS)] | {"method": "tree"},
    }


def assert_exact(protocol, result, is_included):
    """Assert that each live sensor of `result` holds the answer of `protocol` for the sensors `is_included`."""
    is_alive = result.sensors["alive"].to_numpy()
    inputs, outputs = get_inputs(result)[is_included], get_outputs(result)[is_alive].astype(float)
    if protocol["kind"] in ("average", "maximum", "size"):
        expected = {"average": inputs.mean(axis=0), "maximum": inputs.max(axis=0), "size": len(inputs)}
        assert abs(outputs - expected[protocol["kind"]]).max() < 1e-13
        return
    labels, rows = result.sensors["cluster"].to_numpy()[is_alive], is_alive[is_included]
    if protocol["kind"] == "hk":
        partition = compute_dense_partition(inputs, protocol["epsilon"])
        assert (compute_co_membership(labels) == partition[rows][:, rows]).all()
    elif rows.all():
        for label in set(labels):
            assert abs(outputs[labels == label] - inputs[labels == label].mean(axis=0)).max() < 1e-9


def is_partitioned(scenario):
    """Return whether some of the failures of `scenario` can disconnect its network."""
    links = run_quietly(**(scenario | {"failures": [], "radio": {}})).links
    graph = nx.from_pandas_edgelist(links)
    failed_ids = [failure["sensor"] for failure in sorted(scenario["failures"], key=lambda failure: failure["at_s"])]
    subgraphs = (nx.restricted_view(graph, failed_ids[: count + 1], []) for count in range(len(failed_ids)))
    return not all(map(nx.is_connected, subgraphs))


def check_scenario(scenario):
    """Run `scenario`, assert that its answer is exact, and return its result, or None if it has no tree."""
    try:
        result = run_quietly(**scenario)
    except wsnsim.RunError as error:
        if "no two-way tree exists" in str(error) and scenario["failures"] and is_partitioned(scenario):
            return None
        raise
    sensors = result.sensors
    # A sensor that fails in the last pass has confirmed a result that includes its reading.
    for time_s in sorted(sensors["died_s"].dropna()) if scenario["failures"] else ():
        with suppress(AssertionError):
            assert_exact(scenario["protocol"], result, ~(sensors["died_s"] < time_s).to_numpy())
            return result
    assert_exact(scenario["protocol"], result, sensors["alive"].to_numpy())
    assert result.summary["converged"]
    return result


def report_conditions(seeds, conditions):
    for condition in conditions:
        exact_count, times_s = 0, []
        for seed in seeds:
            try:
                if result := check_scenario(draw_scenario(condition, seed)):
                    times_s.append(result.summary["time_s"])
                exact_count += 1
            except (AssertionError, wsnsim.RunError, wsnsim.InputError, pytest.skip.Exception) as error:
                print(f"{condition}, seed {seed}: {error!r}")
        print(
            f"{condition}: {exact_count} of {len(seeds)} correct, {exact_count - len(times_s)} of them partitioned; "
            f"median {np.median(times_s):.1f} s, longest {max(times_s, default=0):.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    report_conditions(range(int(sys.argv[1]), int(sys.argv[2])), sys.argv[3:] or CONDITIONS)
