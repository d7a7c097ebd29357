"""Generate random scenarios. Scenario `index` is a pure function of `index`."""

import math
import random
from dataclasses import dataclass, field

import numpy as np
import yaml

STRING_IDS = ["sink", "a", "B", "node-10", "node-9", "é", "gateway-north-1", "gateway-north-2", "z"]
PROTOCOL_WEIGHTS = {
    "average": 24,
    "maximum": 10,
    "size": 9,
    "hk": 14,
    "kmeans": 11,
    "ensemble": 11,
    "mean_deviation": 5,
    "flood_median": 5,
    "exchange_tokens": 3,
    "exchange_then_average": 4,
    "send_tokens": 4,
}
TOPOLOGIES = ["geometric", "erdos_renyi", "ring", "line", "star", "complete", "grid"]
LISTED_TOPOLOGIES = ["edges", "directed", "measured"]
WEIGHTS = ["metropolis", "uniform", "best_constant", "optimal", "out_degree", "balanced"]


@dataclass
class Scenario:
    """`settings` for `wsnsim.run`, the text of its input `files`, and its `readings` by id."""

    index: int
    settings: dict
    files: dict = field(default_factory=dict)
    readings: dict | None = None
    inlier_spread: float | None = None
    """The spread of the readings without the outlier, if there is one."""
    must_converge: bool = False
    """Default consensus settings, no failures, a connected network and at most low noise."""

    def format_yaml(self):
        """Return the settings as YAML, with each input file as a comment."""
        text = yaml.safe_dump(self.settings, default_flow_style=None, allow_unicode=True, width=100)
        for name, content in self.files.items():
            text += "".join(f"# {line}\n" for line in [f"{name}:", *content.splitlines()])
        return text


def generate_scenario(index):
    """Return the scenario with this `index`."""
    rng = random.Random(index)
    scenario = Scenario(index, {"seed": index})
    settings = scenario.settings
    [kind] = rng.choices(list(PROTOCOL_WEIGHTS), list(PROTOCOL_WEIGHTS.values()))
    max_sensor_count = 6 if kind in ("hk", "kmeans", "ensemble") else 9
    ids = add_network(rng, scenario, rng.randint(3, max_sensor_count))
    if kind == "ensemble":
        add_ensemble(rng, settings, len(ids))
        scale = 1.0
    else:
        scale, points = add_readings(rng, scenario, ids)
        settings["protocol"] = draw_protocol(rng, kind, scale, points)
    noise_fraction = draw_log_uniform(rng, 1e-7, 0.1) if rng.random() < 0.25 else 0
    radio = draw_radio(rng, settings["network"]["kind"] in TOPOLOGIES)
    if noise_fraction:
        radio["noise"] = noise_fraction * (1.0 if kind == "size" else scale)
        is_wide = kind in ("hk", "kmeans") and points is not None and points.shape[1] > 3
        if is_wide and "mac" in radio:
            # With the default copies, each flood takes thousands of CSMA rounds.
            settings["protocol"]["copies"] = 8
    optional = {
        "radio": radio,
        "consensus": draw_consensus(rng) if rng.random() < 0.45 else {},
        "failures": draw_failures(rng, ids) if rng.random() < 0.25 else [],
    }
    settings |= {name: section for name, section in optional.items() if section}
    scenario.must_converge = not (
        optional["consensus"]
        or optional["failures"]
        or "battery_j" in radio
        or "disconnected" in settings["network"]
        or noise_fraction > 1e-4
        or kind in ("exchange_tokens", "send_tokens")
    )
    return scenario


def draw_log_uniform(rng, low, high):
    """Return a log-uniform number from `low` to `high`, with two significant digits."""
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.1e}")


def format_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def add_network(rng, scenario, sensor_count):
    """Set the `network` section of `scenario`, and return the ids in ascending order."""
    kind = rng.choice(TOPOLOGIES + LISTED_TOPOLOGIES + LISTED_TOPOLOGIES[1:])
    if kind in TOPOLOGIES:
        if kind in ("line", "complete") and rng.random() < 0.2:
            sensor_count = rng.randint(1, 2)
        network = {"kind": kind, "sensors": sensor_count}
        if kind == "geometric":
            network["radius"] = rng.choice([0.5, 0.7])
        if kind == "erdos_renyi":
            network["probability"] = rng.choice([0.5, 0.8])
        if kind in ("geometric", "erdos_renyi") and rng.random() < 0.15:
            network["disconnected"] = "keep"
        scenario.settings["network"] = network
        return list(range(sensor_count))
    ids = rng.sample(rng.choice([STRING_IDS, range(1, 60), range(10**12)]), sensor_count)
    if kind == "edges" or (kind == "measured" and rng.random() < 0.6):
        pairs = {(ids[position], rng.choice(ids[:position])) for position in range(1, sensor_count)}
        pairs |= {tuple(rng.sample(ids, 2)) for _ in range(sensor_count)}
        pairs |= {pair[::-1] for pair in pairs} if kind == "measured" else set()
    else:
        pairs = set(zip(ids, ids[1:] + ids[:1], strict=True))
        pairs |= {tuple(rng.sample(ids, 2)) for _ in range(2 * sensor_count)}
    if kind == "measured":
        rows = [(*pair, rng.choice([1, 1, 0.95, 0.9, 0.7, 0.4])) for pair in sorted(pairs)]
        scenario.files["links.csv"] = format_csv([("source", "target", "delivery"), *rows])
        network = {"kind": "measured", "path": "links.csv"}
    else:
        edges = [list(pair) for pair in sorted(pairs)]
        network = {"kind": "edges", "edges": edges, "directed": kind == "directed"}
    scenario.settings["network"] = network
    return sorted(ids)


def add_readings(rng, scenario, ids):
    """Set the `data` section of `scenario`. Return its scale, and its points if they are listed."""
    if rng.random() < 0.1:
        scenario.settings["data"] = {"kind": rng.choice(["uniform", "equidistant", "blobs"])}
        return 1.0, None
    has_relays = len(ids) > 3 and rng.random() < 0.15
    if has_relays:
        ids = sorted(rng.sample(ids, len(ids) - rng.randint(1, 2)))
    dimension_count = rng.choice([1, 1, 1, 2, 2, 3, 15])
    has_ties = rng.random() < 0.3
    draw_value = (lambda: rng.randint(0, 4) / 4) if has_ties else (lambda: round(rng.random(), 4))
    points = np.array([[draw_value() for _ in range(dimension_count)] for _ in ids])
    scale = rng.choice([1.0, 1.0, 1.0, 1.0, 1e-30, 1e-9, 1e-3, 1e4, 1e12, 1e30])
    if len(ids) > 2 and rng.random() < 0.12:
        outlier_index = rng.randrange(len(ids))
        scenario.inlier_spread = scale * np.ptp(np.delete(points, outlier_index, 0), axis=0).max()
        points[outlier_index, 0] = rng.choice([1e3, -1e6, 1e10])
    points = (points + rng.choice([0, 0, 0, -0.5, -20, 1e3, 1e6, -1e9])) * scale
    scenario.readings = dict(zip(ids, points.tolist(), strict=True))
    if has_relays:
        header = ["id", *(f"value{column}" for column in range(dimension_count))]
        rows = [[sensor_id, *point] for sensor_id, point in scenario.readings.items()]
        scenario.files["readings.csv"] = format_csv([header, *rows])
        scenario.settings["data"] = {"kind": "file", "path": "readings.csv", "absent": "relay"}
    else:
        scenario.settings["data"] = {"kind": "values", "values": points.tolist()}
    return scale, points


def draw_protocol(rng, kind, scale, points):
    """Return the `protocol` section of `kind`, for readings `points` of this `scale`."""
    protocol = {"kind": kind}
    if kind in ("hk", "kmeans"):
        protocol["method"] = rng.choice(["consensus"] * 5 + ["flood"] * 3 + ["centralized"])
    if kind == "hk":
        protocol["epsilon"] = scale * rng.choice([0.1, 0.25, 0.25, 0.4, 0.5, 1.5])
        if protocol["method"] == "consensus":
            protocol["schedule"] = rng.choice(["vector"] * 4 + ["literal"])
            protocol["size"] = rng.choice(["roster"] * 4 + ["consensus"])
    if kind == "kmeans":
        distinct = [None] if points is None else np.unique(points, axis=0).tolist()
        cluster_count = min(rng.choice([1, 2, 2, 3, 3]), len(distinct))
        if points is not None and rng.random() < 0.6:
            protocol["initial"] = rng.sample(distinct, cluster_count)
        else:
            protocol |= {"clusters": cluster_count, "start": rng.choice(["kmeans++", "random"])}
    if kind == "exchange_tokens":
        protocol["round_count"] = rng.randint(1, 6)
    if kind == "send_tokens":
        protocol["max_delay_s"] = rng.choice([0.0, 0.01])
    return protocol


def add_ensemble(rng, settings, sensor_count):
    """Set the `data`, `protocol` and `record` sections of `settings` for ensemble clustering."""
    object_count, cluster_count = rng.randint(4, 7), rng.randint(2, 3)
    protocol = {
        "kind": "ensemble",
        "algorithm": rng.choice([1, 2, 2]),
        "method": rng.choice(["consensus"] * 5 + ["flood"] * 3 + ["centralized"]),
        "clusters": cluster_count,
        "partitioner": rng.choice(["spectral", "spectral", "kmeans", "average", "single"]),
    }
    if rng.random() < 0.2:
        centers = [[0, 0], [1, 1], [-1, 2]][:cluster_count]
        data = {"kind": "blobs", "objects": 3 * cluster_count, "centers": centers, "spread": 0.01}
        protocol |= {"algorithm": rng.randint(1, 3), "clusterer": {"kind": "agglomerative"}}
    else:
        unseen_probability, error_probability = rng.choice([0, 0, 0.3]), rng.choice([0, 0, 0.3])

        def draw_label(object_index):
            if object_index and rng.random() < unseen_probability:
                return None
            is_wrong = rng.random() < error_probability
            return rng.randrange(cluster_count) if is_wrong else object_index % cluster_count

        values = [list(map(draw_label, range(object_count))) for _ in range(sensor_count)]
        data = {"kind": "labels", "values": values}
    settings |= {"data": data, "protocol": protocol, "record": {"similarity": rng.random() < 0.7}}


def draw_radio(rng, has_positions):
    """Return a `radio` section without noise. Path loss needs `has_positions`."""
    radio = {}
    if rng.random() < 0.35:
        radio["loss"] = rng.choice([0.02, 0.1, 0.1, 0.3, 0.5])
        if rng.random() < 0.3:
            radio["burst"] = rng.choice([2, 5])
    if rng.random() < 0.15:
        radio |= {"mac": "csma", "jitter_s": rng.choice([0, 0, 0.05])}
    if has_positions and rng.random() < 0.15:
        radio["path_loss"] = rng.choice([{}, {}, {"shadowing_db": 1}, {"exponent": 2}])
    if rng.random() < 0.08:
        radio["battery_j"] = draw_log_uniform(rng, 1e-3, 1)
    if rng.random() < 0.1:
        radio["chip"] = "nrf52840"
    return radio


def draw_consensus(rng):
    """Return a `consensus` section, in which each key is set or left out independently."""
    options = {
        "update": (0.4, rng.choice(["plain", "chebyshev", "ratio"])),
        "weights": (0.35, rng.choice(WEIGHTS)),
        "tolerance": (0.4, rng.choice([1e-2, 1e-3, 1e-4, 1e-6, 1e-12])),
        "spread_rounds": (0.1, rng.choice([1, 2, 4, 12])),
    }
    consensus = {key: value for key, (probability, value) in options.items() if rng.random() < probability}
    return consensus | rng.choice([{}, {}, {"stop": "distributed"}, {"rounds": rng.choice([1, 5, 20, 60, 200])}])


def draw_failures(rng, ids):
    """Return a `failures` section for one or two of `ids`."""
    failures = []
    for sensor_id in rng.sample(ids, min(rng.choice([1, 1, 1, 2]), len(ids))):
        times = [
            {"at_round": 0},
            {"at_round": rng.randint(1, 6)},
            {"at_round": int(draw_log_uniform(rng, 10, 500))},
            {"at_s": draw_log_uniform(rng, 1e-3, 3)},
        ]
        failures.append({"sensor": sensor_id, **rng.choice(times)})
    return failures
