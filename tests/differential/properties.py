"""The properties of one result, and of a pair of results from the two engines.

Each `check_` function raises AssertionError if its property does not hold. This module imports
nothing from wsnsim, and uses none of a result's own metrics.
"""

import numpy as np

from tests.differential import reference

DEFAULT_TOLERANCE = 1e-9
NOISE_TOLERANCE = 0.01
ENGINE_TOLERANCE = 1e-9
ROUNDING = 16 * np.finfo(float).eps
"""The allowance for floating-point rounding, relative to the largest magnitude."""


def select_columns(table, prefix):
    return table.filter(regex=f"^{prefix}").to_numpy(float, na_value=np.nan)


def compute_spread(values):
    """Return the largest range of any column of `values`."""
    return np.ptp(values, axis=0).max()


def check_range(name, actual, low, high, allowance=0):
    excess = np.max(np.maximum(low - actual, actual - high) - allowance)
    assert excess <= 0, f"{name}: {excess:.3g} beyond the allowance of {np.min(allowance):.3g}"


def check_close(name, actual, expected, allowance=0):
    check_range(name, actual, expected, expected, allowance)


class Observation:
    """The inputs and outputs of `result` as arrays, and the allowances of `scenario`."""

    def __init__(self, scenario, result):
        self.scenario, self.result = scenario, result
        self.protocol = scenario.settings["protocol"]
        self.radio = scenario.settings.get("radio", {})
        self.has_noise = "noise" in self.radio
        self.configured_tolerance = scenario.settings.get("consensus", {}).get("tolerance")
        default_tolerance = NOISE_TOLERANCE if self.has_noise else DEFAULT_TOLERANCE
        self.tolerance = self.configured_tolerance or default_tolerance
        self.has_failures = bool(result.summary["died"])
        if self.protocol["kind"] == "ensemble":
            return
        sensors = result.sensors[result.sensors["input_0"].notna()]
        self.ids = sensors["id"].tolist()
        self.inputs = select_columns(sensors, "input_")
        has_output = sensors.filter(regex="^output_").notna().any(axis=1).to_numpy()
        self.is_survivor = sensors["alive"].to_numpy(bool) | has_output
        self.survivors = sensors[self.is_survivor]
        self.outputs = select_columns(self.survivors, "output_")
        self.rounding = ROUNDING * abs(self.inputs).max()

    def get_output(self, name):
        return self.survivors[f"output_{name}"].to_numpy(float, na_value=np.nan)

    def compute_allowance(self, inputs):
        return self.tolerance * compute_spread(inputs) + ROUNDING * abs(inputs).max()

    def compute_centroid_allowance(self, average_count):
        """Return the allowance for a centroid after `average_count` averages.

        A centroid is the quotient of two averages whose denominator is at least 1/n, so each
        average adds up to 2n times its error. With the default tolerance the total is at most 1 %
        of the spread, which excludes the outlier unless there is noise.
        """
        spread = compute_spread(self.inputs)
        allowance = 2 * len(self.inputs) * average_count * self.tolerance * spread
        if not self.configured_tolerance:
            inlier_spread = None if self.has_noise else self.scenario.inlier_spread
            allowance = min(allowance, NOISE_TOLERANCE * (inlier_spread or spread))
        return allowance + average_count * self.rounding


def check_mean(observation, name, outputs, inputs):
    """After failures, survivors must agree on a value within the range of `inputs`."""
    allowance = observation.compute_allowance(inputs)
    if observation.has_failures:
        check_range(f"{name} after failures", outputs, inputs.min(0), inputs.max(0), allowance)
        check_close(f"{name} disagreement", np.ptp(outputs, axis=0), 0, 2 * allowance)
    else:
        check_close(name, outputs, reference.compute_mean(inputs), allowance)


def check_largest(observation, name, outputs, inputs, allowance):
    """The value of a failed sensor may count or not, but equally for all survivors."""
    low = inputs[observation.is_survivor].max(axis=0)
    check_range(name, outputs, low, inputs.max(axis=0), allowance)
    check_close(f"{name} disagreement", np.ptp(outputs, axis=0), 0, 2 * allowance)


def check_average(observation):
    check_mean(observation, "average", observation.outputs, observation.inputs)


def check_maximum(observation):
    allowance = observation.compute_allowance(observation.inputs) if observation.has_noise else 0
    check_largest(observation, "maximum", observation.outputs, observation.inputs, allowance)


def check_size(observation):
    counts = observation.outputs
    check_range("size", counts, len(counts), len(observation.inputs))
    check_close("size disagreement", np.ptp(counts), 0)


def check_hk(observation):
    """A distance that exceeds epsilon by a relative 1e-6 at most may be inside or outside.

    After a fixed number of `steps` the opinions need not form clusters, so only they are compared.
    """
    max_step_count = observation.protocol.get("steps")
    points, epsilon = observation.inputs[observation.is_survivor], observation.protocol["epsilon"]
    actual = reference.compute_comembership(observation.survivors["cluster"])
    excesses = []
    for relative_margin in (1e-12, 5e-7, 1e-6):
        opinions, step_count = reference.run_hk(points, epsilon * (1 + relative_margin), max_step_count)
        expected = reference.compute_distances(opinions, opinions) < epsilon / 2
        if step_count == max_step_count or np.array_equal(actual, expected):
            allowance = observation.compute_centroid_allowance(step_count + 1)
            excesses.append((abs(observation.outputs - opinions).max(), allowance))
    assert excesses, "hk partition: differs from the centralised one"
    if not observation.has_failures:
        error, allowance = min(excesses)
        check_close("hk centroid", error, 0, allowance)


def check_kmeans(observation):
    """The partition is a fixed point of Lloyd's iteration, and the one that `initial` leads to."""
    points, protocol = observation.inputs[observation.is_survivor], observation.protocol
    labels = observation.survivors["cluster"].to_numpy(int)
    means = reference.compute_cluster_means(points, labels)
    distances = reference.compute_distances(points, means)
    nearest = distances.min(axis=1) * (1 + 1e-6)
    check_range("kmeans assignment", distances.diagonal(), 0, nearest, 4 * observation.rounding)
    if "initial" in protocol:
        expected = reference.run_lloyd(points, np.array(protocol["initial"]), observation.rounding)
        assert expected is None or np.array_equal(
            reference.compute_comembership(labels), reference.compute_comembership(expected)
        ), f"kmeans partition: {labels}, expected {expected}"
    if not observation.has_failures:
        cluster_count = protocol.get("clusters") or len(protocol["initial"])
        check_close("kmeans cluster count", len(set(labels)), cluster_count)
        allowance = observation.compute_centroid_allowance(1)
        check_close("kmeans centroid", observation.outputs, means, allowance)


def get_similarities(result):
    """Return the similarity matrix of each survivor if recorded, and otherwise of the first."""
    if result.similarity is not None:
        return result.similarity
    return select_columns(result.table("preview"), "value_")[None]


def check_ensemble(observation):
    """The matrices follow eq. (2) or (4), and a block matrix gives its blocks as the partition."""
    result, protocol = observation.result, observation.protocol
    data, matrices = observation.scenario.settings["data"], get_similarities(result)
    if data["kind"] == "labels":
        local_labels = np.array(data["values"], float)
    else:
        local_labels = np.tile(result.table("objects")["truth"].to_numpy(float), (len(result.sensors), 1))
    expected, denominator = reference.compute_similarity(local_labels, protocol["algorithm"])
    is_averaged = protocol["method"] == "consensus" and protocol["algorithm"] != 3
    allowance = is_averaged * observation.tolerance + ROUNDING
    if protocol["algorithm"] == 2:
        allowance = 2 * allowance / np.maximum(denominator, 1 / len(local_labels))
    if observation.has_failures:
        check_range("similarity after failures", matrices, 0, 1)
        if protocol["algorithm"] == 1:
            check_close("similarity disagreement", np.ptp(matrices, axis=0), 0, 2 * allowance)
    else:
        check_close("similarity", matrices, expected, allowance)
    is_unanimous = (local_labels == local_labels[0]).all()
    if is_unanimous and len(set(local_labels[0])) == protocol["clusters"]:
        for name, labels in result.labels.drop(columns="object").items():
            actual = reference.compute_comembership(labels)
            assert np.array_equal(actual, expected == 1), f"ensemble partition: sensor {name}"


def check_mean_deviation(observation):
    values, means = observation.inputs[:, 0], observation.get_output("mean")
    check_mean(observation, "mean", means, values)
    deviations = observation.get_output("deviation")
    if observation.has_failures:
        allowance = 2 * observation.compute_allowance(values)
        check_range("deviation after failures", deviations, 0, np.ptp(values), allowance)
    else:
        check_mean(observation, "deviation", deviations, abs(values - means))


def check_flood_median(observation):
    values, counts = observation.inputs[:, 0], observation.get_output("count")
    tokens = np.array(list(map(reference.compute_token, observation.ids)))
    check_largest(observation, "integer maximum", observation.get_output("token"), tokens, 0)
    check_range("flood count", counts, len(counts), len(values))
    allowance = observation.compute_allowance(observation.inputs) if observation.has_noise else 0
    bounds = (values.min(), values.max()) if observation.has_failures else [np.median(values)] * 2
    check_range("flood median", observation.get_output("median"), *bounds, allowance)


def check_exchange_then_average(observation):
    means = observation.get_output("mean")
    if not observation.has_failures:
        check_mean(observation, "mean", means, observation.get_output("local"))
    elif not observation.has_noise:
        check_mean(observation, "mean", means, observation.inputs[:, 0])


def check_tokens(observation):
    """Tokens travel one link a round: all of them on a lossless radio, and otherwise a subset."""
    ids, links, protocol = observation.ids, observation.result.links, observation.protocol
    pairs = set(zip(links["target"], links["source"], strict=True))
    adjacency = np.array([[(target, source) in pairs for source in ids] for target in ids])
    tokens = np.array(list(map(reference.compute_token, ids)))
    round_count = protocol.get("round_count", 1)
    is_lossless = not (
        observation.has_failures
        or observation.radio.keys() & {"loss", "path_loss", "mac"}
        or observation.scenario.settings["network"]["kind"] == "measured"
        or protocol.get("max_delay_s")
    )
    bounds = {
        "token": (tokens, reference.propagate_maximum(adjacency, tokens, round_count)),
        "count": (np.zeros(len(ids)), round_count * adjacency.sum(axis=1)),
    }
    for name, (low, high) in bounds.items():
        low, high = low[observation.is_survivor], high[observation.is_survivor]
        check_range(name, observation.get_output(name), high if is_lossless else low, high)


CONVERGED_CHECKS = {
    "average": check_average,
    "maximum": check_maximum,
    "size": check_size,
    "hk": check_hk,
    "kmeans": check_kmeans,
    "ensemble": check_ensemble,
    "mean_deviation": check_mean_deviation,
    "flood_median": check_flood_median,
    "exchange_then_average": check_exchange_then_average,
}


def check_result(scenario, result):
    """Compare `result` with the reference implementation of the protocol of `scenario`."""
    observation = Observation(scenario, result)
    kind, converged = observation.protocol["kind"], result.summary["converged"]
    if scenario.readings:
        actual = dict(zip(observation.ids, observation.inputs.tolist(), strict=True))
        assert actual == scenario.readings, "inputs: differ from the scenario's readings"
    if converged is False:
        assert result.summary["shortfalls"], "shortfalls: empty although converged is false"
    if kind not in CONVERGED_CHECKS:
        assert not converged, "converged: true although no call has a checked result"
        if observation.is_survivor.any():
            check_tokens(observation)
    elif converged:
        if kind != "ensemble":
            assert observation.outputs.size, "outputs: none although converged is true"
            assert np.isfinite(observation.outputs).all(), "outputs: not finite"
        CONVERGED_CHECKS[kind](observation)


def check_same_values(name, actual, expected, scale):
    """Finite values agree to ENGINE_TOLERANCE of `scale`, or of their own range if larger."""
    assert actual.shape == expected.shape, f"{name}: shapes {actual.shape} and {expected.shape}"
    is_finite = np.isfinite(expected)
    assert np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True), f"{name}: non-finite values differ"
    if is_finite.any():
        actual, expected = actual[is_finite], expected[is_finite]
        scale = max(scale, np.ptp(expected))
        check_close(name, actual, expected, ENGINE_TOLERANCE * scale + ROUNDING * abs(expected))


def check_engines_agree(compiled, events):
    """The results `compiled` and `events` have equal counts, and values within the tolerance."""
    for name, expected in compiled.summary.items():
        actual = events.summary[name]
        if isinstance(expected, float) and actual is not None:
            check_close(f"engines, {name}", actual, expected, ENGINE_TOLERANCE * expected)
        elif name not in ("metrics", "phases", "shortfalls"):
            assert actual == expected, f"engines, {name}: {expected} compiled, {actual} on events"
    inputs = select_columns(compiled.sensors.dropna(subset="input_0"), "input_")
    for table_name in ("sensors", "rounds"):
        expected_table, actual_table = compiled.table(table_name), events.table(table_name)
        assert list(actual_table) == list(expected_table), f"engines, {table_name}: columns differ"
        for column, expected in expected_table.items():
            name, actual = f"engines, {table_name}.{column}", actual_table[column]
            if expected.dtype.kind != "f":
                assert actual.equals(expected), f"{name}: differs"
            elif column != "disagreement":
                expected, actual = expected.to_numpy(), actual.to_numpy()
                is_output = column.startswith("output_")
                scale = compute_spread(inputs) if is_output else np.fmax.reduce(abs(expected))
                check_same_values(name, actual, expected, scale)
    if compiled.labels is not None:
        assert events.labels.equals(compiled.labels), "engines, labels: differ"
        matrices = get_similarities(events), get_similarities(compiled)
        check_same_values("engines, similarity", *matrices, 1)
