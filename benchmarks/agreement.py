"""How often the distributed methods give the centralised HK partition, with default settings"""

import warnings

import numpy as np

import wsnsim
from benchmarks.measure import format_target

RUN_COUNT = 50


def build_uniform_scenario(seed, loss):
    rng = np.random.default_rng(seed)
    sensor_count, radius = int(rng.integers(10, 60)), rng.uniform(0.25, 0.5)
    return {
        "network": {"kind": "geometric", "sensors": sensor_count, "radius": radius},
        "data": "positions" if seed % 2 else {"dimensions": int(rng.integers(1, 4))},
        "protocol": {"kind": "hk", "epsilon": rng.uniform(0.05, 0.35)},
        "radio": {"loss": loss},
    }


def build_noisy_scenario(data, noise):
    return {
        "network": {"kind": "geometric", "sensors": 15, "radius": 0.5},
        "data": data,
        "protocol": {"kind": "hk", "epsilon": 0.2},
        "radio": {"noise": noise},
    }


def count_agreements(build_scenario, method):
    with warnings.catch_warnings(action="ignore", category=wsnsim.NotConvergedWarning):
        results = (
            wsnsim.run(build_scenario(seed) | {"seed": seed}, settings={"protocol.method": method})
            for seed in range(RUN_COUNT)
        )
        return sum(result.summary["metrics"]["ari_centralized"] == 1 for result in results)


def format_agreement(label, build_scenario, has_target=True):
    consensus, flood = (count_agreements(build_scenario, method) for method in ("consensus", "flood"))
    row = f"{label:<52} consensus {consensus}, flood {flood} of {RUN_COUNT}"
    return f"{row}  {format_target(consensus == flood == RUN_COUNT, RUN_COUNT)}" if has_target else row


def generate_rows():
    for loss in (0, 0.2, 0.5):
        yield format_agreement(
            f"10 to 59 sensors, {loss:.0%} loss", lambda seed, loss=loss: build_uniform_scenario(seed, loss)
        )
    blobs = {"kind": "blobs", "centers": [[0, 0], [0.6, 0], [0.3, 0.6]], "spread": 0.04}
    yield format_agreement("15 sensors, three blobs, noise ε/30", lambda _: build_noisy_scenario(blobs, 0.2 / 30))
    yield format_agreement(
        "15 sensors, positions, noise ε/20", lambda _: build_noisy_scenario("positions", 0.01), False
    )
