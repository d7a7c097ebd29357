"""The `protocol` section: the interface between the simulation and every protocol."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from wsnsim.clock import convert_to_ns
from wsnsim.consensus.noise import NOISE_FRACTION
from wsnsim.data.source import Readings, Scale
from wsnsim.engine.api.routing.costs import TreeCallEstimate
from wsnsim.engine.api.sensor import Program
from wsnsim.network.graph import Network
from wsnsim.randomness import Seed
from wsnsim.scenario import Registry, Section, make_validation_error

MAX_PERIOD_COUNT = 100_000

type Report = Callable[[np.ndarray], None]
"""A callback that records intermediate states."""
type ErrorFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Returns the error of each round from `states[round, sensor, element]` and the rounds' phases; NaN if it has none."""


@dataclass(frozen=True)
class DeploymentParameters:
    """The configuration that every sensor has in addition to its protocol's parameters."""

    sensor_count: int
    """The number of participating sensors, excluding relays."""
    dimension_count: int
    scale: Scale
    seed: Seed
    """For random choices that must be identical on all sensors."""
    tolerance: float
    """The error allowed in an average, as a fraction of its inputs' spread."""
    is_lossy: bool
    noise: float
    relay_error_bound: float
    """A high-probability bound on the noise in a value that is relayed across the network."""
    residual_error: float
    """A high-probability bound on the noise that remains in an average."""
    is_linear: bool
    """Whether an average is a fixed weighted sum of its inputs, and so accepts a `FactoredVector`."""
    records_similarity: bool
    """Whether the result includes every sensor's similarity matrix."""
    has_fixed_rounds: bool
    """Whether an average stops after a configured round count, and so may miss its tolerance."""
    can_fail: bool
    """Whether sensors can fail during the run."""
    has_default_tolerance: bool
    """Whether `consensus.tolerance` is unset, so that noise has a separate tolerance."""
    reading_bounds: tuple[float, float] | None
    """The configured minimum and maximum reading, if any."""
    relays_maxima: bool
    """Whether a maximum of reals is relayed, so that copies of a value reduce its noise."""

    @property
    def noise_tolerance(self) -> float:
        """The error allowed under noise, as a fraction of the spread: `consensus.tolerance` if it is set, or 1 %."""
        return NOISE_FRACTION if self.has_default_tolerance else self.tolerance


@dataclass(frozen=True)
class Evaluation:
    """The sensors' outputs as columns of `sensors.csv`, and the observer's metrics of them."""

    columns: Mapping[str, Any]
    metrics: Mapping[str, float] = field(default_factory=dict)
    shortfalls: tuple[str, ...] = ()
    """Reasons why the run has not converged, other than errors of single collective calls."""
    tables: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    """Additional result tables by name, each computed on demand."""
    compute_errors: ErrorFunction | None = None
    """Gives the column `error` of `rounds.parquet`."""


class CallEstimate(NamedTuple):
    """The expected collective calls of one kind, for the estimates of `wsnsim check`."""

    call: str
    """`average`, `maximum` or `flood`."""
    element_count: int
    """The length of each sensor's input."""
    call_count: int = 1
    is_factored: bool = False
    """Whether the input of an average is a `FactoredVector`."""
    real_count: int = 0
    """How many elements of a flood or maximum are reals on every sensor."""
    is_integer: bool = False
    """Whether the elements of a maximum are integers, which noise does not affect."""
    spread: np.ndarray | None = None
    """The range of each element, for an average that is called without bounds."""
    allows_shortcuts: bool = True
    """False on the reference engine."""


class MemoryEstimate(NamedTuple):
    """Memory that a protocol needs in addition to that of its collective calls."""

    size_bytes: float
    hint: str
    """The setting to change if the memory is not available."""


class Protocol(Section):
    # A plugin parameter must not shadow an attribute, so avoid plain nouns as member names.
    kind: str
    """The name of the protocol."""

    reads_objects: ClassVar[bool] = False
    """Whether its `data` section describes objects instead of the sensors' readings."""
    checks_outputs: ClassVar[bool] = True
    """Whether `evaluate_outputs` compares the outputs with the exact result. If not, `converged` depends only on the
    checks of single collective calls, and their noise tolerance is capped."""

    @property
    def uses_radio(self) -> bool:
        """If False, `run_centralized` replaces the sensors' programs."""
        return True

    @property
    def uses_tree(self) -> bool:
        """Whether the program needs a routing tree, so that a network without one is refused before the run."""
        return False

    @property
    def uses_gossip(self) -> bool:
        """If True, each sensor gathers the readings by gossip and calls `run_centralized`, instead of its program."""
        return False

    @property
    def memory_hint(self) -> str:
        """The settings to change if its collective calls do not fit in memory."""
        return "use fewer sensors, or another method or schedule"

    def load_readings(self, data: Any, network: Network, seed: Seed) -> Readings:
        """Return the readings that the scenario's `data` section gives the `network`."""
        return data.generate_readings(network, seed)

    def check_readings(self, readings: Readings, deployment: DeploymentParameters) -> None:
        """Raise `InputError` if the protocol cannot run on `readings`."""

    def list_assumptions(self, readings: Readings, deployment: DeploymentParameters) -> list[str]:
        """Return the names of the configured knowledge that the program takes from `deployment` at no cost."""
        return []

    def list_hints(self, readings: Readings) -> list[tuple[str, str]]:
        """Return (label, text) lines about `readings` for `wsnsim check`."""
        return []

    @abstractmethod
    def build_program(self, deployment: DeploymentParameters) -> Program:
        """Return the program that each sensor of the `deployment` runs."""

    def run_centralized(self, readings: Readings, deployment: DeploymentParameters, report: Report) -> list[Any]:
        """Return each sensor's output, computed from all `readings` without communication."""
        raise NotImplementedError

    @abstractmethod
    def evaluate_outputs(self, readings: Readings, deployment: DeploymentParameters, outputs: list[Any]) -> Evaluation:
        """Return the evaluation of `outputs`. It and `readings` omit relays and failed sensors."""

    def estimate_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[CallEstimate] | None:
        """Return the collective calls expected for `readings`, or None if they are unknown."""
        return None

    def estimate_tree_workload(self, readings: Readings, deployment: DeploymentParameters) -> list[TreeCallEstimate]:
        """Return the calls on the tree that are expected for `readings` if it `uses_tree`."""
        return []

    def estimate_memory(self, readings: Readings, deployment: DeploymentParameters) -> list[MemoryEstimate]:
        """Return the memory needed for `readings`, excluding collective calls."""
        return []

    def estimate_compute_s(self, readings: Readings, deployment: DeploymentParameters) -> float:
        """Return the expected computation time for `readings`, excluding collective calls."""
        return 0.0


class PeriodicProtocol(Protocol):
    """A protocol with periods."""

    period_s: float | None = Field(None, ge=1e-6, le=1e12)
    """Run again at this interval, on the current readings and links. Default: once."""
    duration_s: float | None = Field(None, gt=0, le=1e12)
    """With `period_s`: the time before which the last period starts."""

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if (self.period_s is None) != (self.duration_s is None):
            missing, given = ("duration_s", "period_s") if self.period_s else ("period_s", "duration_s")
            raise make_validation_error(f"needs {missing} too", given)
        if self.period_count > MAX_PERIOD_COUNT:
            message = f"gives {self.period_count:,} periods, and the limit is {MAX_PERIOD_COUNT:,}"
            raise make_validation_error(message, "duration_s")
        return self

    @property
    def period_count(self) -> int:
        if not (self.period_s and self.duration_s):
            return 1
        return max(-(-convert_to_ns(self.duration_s) // convert_to_ns(self.period_s)), 1)


class RepeatableProtocol(PeriodicProtocol):
    """A built-in protocol that can run again in each period, and by gossip."""

    method: str

    @property
    def uses_tree(self) -> bool:
        return self.method == "tree"

    @property
    def uses_gossip(self) -> bool:
        return self.method == "gossip"

    def get_initial_state(self, reading: np.ndarray) -> ArrayLike:
        """Return the state that a sensor with `reading` reports before it has received anything."""
        return reading

    def get_final_state(self, output: Any, deployment: DeploymentParameters) -> ArrayLike:
        """Return the state that a sensor reports with its `output`."""
        return output


PROTOCOLS = Registry[Protocol]("wsnsim.protocols", hint=" (load your own with --plugin FILE.py)")


def get_initial_readings(survivors: Readings, deployment: DeploymentParameters) -> Readings:
    """Return the readings of all sensors of the `deployment`: those of `survivors` and of the failed sensors."""
    has_failures = len(survivors.ids) < deployment.sensor_count
    return survivors.parent.exclude_relays() if has_failures and survivors.parent else survivors


def compare_states(expected: np.ndarray) -> ErrorFunction:
    """Return the function for the largest absolute difference of a state from `expected[sensor, element]`."""
    return lambda states, phases: abs(states[..., : expected.shape[-1]] - expected).max(axis=(1, 2))


def number_columns(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns of `values` by the names `{prefix}_0`, `{prefix}_1` and so on."""
    return {f"{prefix}_{index}": column for index, column in enumerate(values.T)}
