"""The base model of the `data` section, the readings it generates, and their scaling."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from wsnsim.data.replay import ReadingLog
from wsnsim.errors import InputError, format_list
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.scenario import Registry, Section

MAX_VALUES = 100_000_000


class Scale(NamedTuple):
    """The affine transform `(reading - offset) / unit` that is applied before clustering."""

    offset: np.ndarray | float = 0.0
    unit: np.ndarray | float = 1.0
    span: float = 1.0
    """The full-scale range: a power of two greater than the range of every scaled dimension."""
    spread: float = 1.0
    """The largest range of a scaled dimension, without gross outliers. Tolerances are relative to it."""
    min_range: float = 1.0
    """A power of two no greater than the range of any non-constant dimension, in unscaled units."""

    @classmethod
    def from_values(cls, values: np.ndarray, kind: str) -> Scale:
        """Return the scale of `kind`, fitted to the finite rows of `values`. A constant dimension has unit 1."""
        values = values[np.isfinite(values).all(axis=1)]
        if not values.size:
            return cls()
        with np.errstate(over="ignore", invalid="ignore"):
            low, ranges = values.min(axis=0), np.ptp(values, axis=0)
            scale = cls() if kind == "none" else cls(low, np.where(ranges > 0, ranges, 1.0))
            if kind == "standard":
                # Normalizing by the range first keeps the squares from overflowing or underflowing.
                normalized = scale.to_scaled(values)
                deviation = np.where(ranges > 0, normalized.std(axis=0), 1.0)
                scale = cls(scale.to_original(normalized.mean(axis=0)), scale.unit * deviation)
            span = float(np.ldexp(1.0, np.frexp(max(ranges / scale.unit))[1]))
            min_range = float(np.ldexp(0.5, np.frexp(min(ranges[ranges > 0], default=1.0))[1]))
            spread = _estimate_spread(scale.to_scaled(values))
            return scale._replace(span=span, spread=spread, min_range=min_range)

    def to_scaled(self, readings: np.ndarray) -> np.ndarray:
        """Return `readings` in scaled units."""
        return (readings - self.offset) / self.unit

    def to_original(self, points: np.ndarray) -> np.ndarray:
        """Return the scaled `points` in the units of the readings."""
        return points * self.unit + self.offset


def _estimate_spread(points: np.ndarray) -> float:
    """Return the largest range of a dimension of `points`, without gross outliers.

    These are the 5 % (at least one) farthest from the median, if they widen the range tenfold.
    """
    distances = abs(points - np.median(points, axis=0)).max(axis=1)
    inliers = points[distances.argsort()[: max(len(points) - max(len(points) // 20, 1), 1)]]
    full_range, inlier_range = (float(np.ptp(rows, axis=0).max()) for rows in (points, inliers))
    return inlier_range if 0 < 10 * inlier_range < full_range else full_range


@dataclass(frozen=True)
class Readings:
    """The sensor readings, in ascending order of id."""

    values: np.ndarray
    """Float64 of shape (sensors, dimensions). It is finite, except that `relays` have NaN."""
    truth: np.ndarray | None = None
    """The true cluster of each sensor, if known: int64, or an object array of strings."""
    names: tuple[str, ...] | None = None
    """The name of each dimension, if the source has names."""
    relays: np.ndarray | None = None
    """A mask of the sensors that have no reading and only forward messages, or None if there are none."""
    scale: Scale = Scale()  # noqa: RUF009
    objects: Sequence[Any] | None = None
    """The additional data of each sensor, exposed as `sensor.objects`."""
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    """The sensors' ids, which `Source.generate_readings` sets."""
    parent: Readings | None = field(default=None, repr=False)
    """The readings from which `select_sensors` selected these: after failures, those of all sensors."""
    row_counts: np.ndarray | None = None
    """The number of data file rows that belong to each sensor, if the readings are from a file."""
    rows_skipped: int = 0
    """The number of data file rows that are malformed, or belong to none of these sensors."""
    log: ReadingLog | None = field(default=None, repr=False)
    """Under `data.replay`, the readings over simulated time. `values` are those at time 0."""
    source_positions: np.ndarray | None = None
    """If the readings are the coordinates of moving sensors, the positions at which they were taken."""

    def select_sensors(self, indices: np.ndarray) -> Self:
        """Return the readings of the sensors at `indices`; the file rows of the others count as skipped."""
        excluded_row_count = 0 if self.row_counts is None else self.row_counts.sum() - self.row_counts[indices].sum()
        return replace(
            self,
            values=self.values[indices],
            truth=None if self.truth is None else self.truth[indices],
            relays=self.relays[indices] if self.relays is not None and self.relays[indices].any() else None,
            objects=None if self.objects is None else [self.objects[index] for index in indices],
            ids=self.ids[indices] if len(self.ids) else self.ids,
            parent=self,
            row_counts=None if self.row_counts is None else self.row_counts[indices],
            rows_skipped=self.rows_skipped + int(excluded_row_count),
            log=self.log and self.log.select_sensors(indices),
        )

    def replay_to(self, time_ns: int) -> Self:
        """Return the readings that the `log` gives at `time_ns`, or `self` without a log."""
        if self.log is None or not time_ns:
            return self
        values = self.log.get_values(time_ns)
        relays = np.isnan(values).any(axis=1)
        return replace(self, values=values, relays=relays if relays.any() else None)

    def move_to(self, positions: np.ndarray) -> Self:
        """Return the readings of all sensors at `positions`, with the same measurement noise."""
        if self.source_positions is None:
            return self
        return replace(self, values=positions + (self.values - self.source_positions), source_positions=positions)

    @property
    def summary_counts(self) -> dict[str, int]:
        """The counts of unused and missing data, by their keys in a run's summary."""
        relay_count = 0 if self.relays is None else int(self.relays.sum())
        return {"rows_skipped": self.rows_skipped, "sensors_without_reading": relay_count}

    @property
    def has_reading(self) -> np.ndarray:
        """A mask of the sensors that are not relays."""
        return np.ones(len(self.values), bool) if self.relays is None else ~self.relays

    def exclude_relays(self) -> Self:
        """Return the readings without the rows of relays."""
        return self if self.relays is None else self.select_sensors(np.flatnonzero(self.has_reading))


class Source(Section):
    """The settings of a source of readings. Each kind implements `draw`."""

    kind: str
    """The source of the readings."""
    noise: float = Field(0.0, ge=0)
    """The standard deviation of the Gaussian noise that is added once to each value."""
    scale: Literal["none", "standard", "range"] = "none"
    """For `hk` and `kmeans`, scale each dimension to a standard deviation of 1, or a range of 1."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The configured minimum and maximum reading, or None if the settings give no bounds."""
        return None

    @abstractmethod
    def draw(self, network: Network, rng: np.random.Generator) -> Readings:
        """Return the readings of the sensors of `network` before measurement noise, using `rng`."""

    def generate_readings(self, network: Network, seed: Seed) -> Readings:
        """Return the readings of all sensors of `network` for `seed`, with noise and a fitted scale."""
        with np.errstate(over="ignore", invalid="ignore"):
            readings = self.draw(network, seed.stream("data", "values"))
            values = np.array(readings.values, dtype=np.float64, order="C")
            if self.noise and readings.log:
                log = readings.log.add_noise(self.noise, seed.stream("data", "noise"))
                readings, values = replace(readings, log=log), log.get_values(0)
            elif self.noise:
                values += seed.stream("data", "noise").normal(0, self.noise, values.shape)
        if len(overflow_ids := network.ids[~np.isfinite(values).all(axis=1) & readings.has_reading]):
            raise InputError(f"the readings of the sensors {format_list(overflow_ids)} overflow a float", "data")
        return self.fit_scale(replace(readings, values=values, ids=network.ids))

    def fit_scale(self, readings: Readings) -> Readings:
        """Return a copy of `readings` whose scale is fitted to its values, or to all that its log replays."""
        values = readings.log.get_replayed_values() if readings.log else readings.values
        return replace(readings, scale=Scale.from_values(values, self.scale))


SOURCES = Registry[Source]("wsnsim.data", default="uniform")


def validate_shape(row_count: int, dimension_count: int) -> tuple[int, int]:
    """Return `(row_count, dimension_count)`, or raise `InputError` if their product exceeds `MAX_VALUES`."""
    if row_count * dimension_count > MAX_VALUES:
        message = f"{row_count:,} × {dimension_count:,} values exceed the limit of {MAX_VALUES:,}"
        raise InputError(message, "data.dimensions")
    return row_count, dimension_count
