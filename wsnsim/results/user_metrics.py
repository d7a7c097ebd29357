"""A protocol's `metrics=` function: the snapshot that it sees, and the checks of what it returns."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np

from wsnsim.engine.api.counters import COUNTERS
from wsnsim.engine.api.diagnostics import describe_exception
from wsnsim.engine.api.payloads import copy_read_only
from wsnsim.errors import RunError

MAX_METRIC_COUNT = 100
_RESERVED_NAMES = {
    *COUNTERS,
    *("round", "rounds", "phase", "disagreement", "row", "replicate", "status", "message", "environment", "sensors"),
    *("links", "died", "lifetime_s", "projected_lifetime_s", "rows_skipped", "sensors_without_reading", "runs"),
    *("failed", "unconverged", "seed", "name", "engine", "max_rounds"),
    *("network", "radio", "data", "protocol", "consensus", "failures", "byzantine", "record"),
}
_RESERVED_PREFIXES = "output_", "tolerance_", "lost_"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The whole network after one round. It is read-only, and has a row per honest sensor by ascending id."""

    states: np.ndarray
    readings: np.ndarray
    ids: np.ndarray
    alive: np.ndarray
    round: int
    time_s: float
    parameters: Mapping[str, Any]


class UserMetrics:
    """Calls `function` on a `Snapshot` of each recorded round, without the sensors where `is_honest` is false."""

    def __init__(
        self,
        function: Callable[[Snapshot], Any],
        ids: np.ndarray,
        readings: np.ndarray,
        parameters: Mapping[str, Any],
        is_honest: np.ndarray | None = None,
        get_readings: Callable[[float], np.ndarray] | None = None,
    ) -> None:
        """`get_readings` takes ascending times in seconds, and replaces `readings` where those change."""
        self._get_readings = get_readings
        self._rows = slice(None) if is_honest is None or is_honest.all() else is_honest
        self._function, self._readings = function, copy_read_only(readings[self._rows])
        self._ids = ids[self._rows].copy()
        self._ids.flags.writeable = False
        self._parameters = MappingProxyType(copy.deepcopy(dict(parameters)))
        code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
        self._code_file = code and code.co_filename
        self._location = f" ({code.co_filename}:{code.co_firstlineno}, in {code.co_name})" if code else ""
        self.names: dict[str, int] = {}
        """The column of each metric, in order of first appearance."""
        self.latest: dict[str, Any] = {}
        """The values of the latest call."""

    def compute_rows(
        self, rounds: np.ndarray, times_s: np.ndarray, states: np.ndarray, get_alive: Callable[[int], np.ndarray]
    ) -> np.ndarray:
        """Return a row of metrics for the `states` of each of `rounds`. `get_alive` gives a round's live sensors."""
        results = [
            self._call_function(table, get_alive(round_index), round_index, time_s)
            for round_index, time_s, table in zip(rounds.tolist(), times_s.tolist(), states, strict=True)
        ]
        return np.array([[values.get(name, np.nan) for name in self.names] for values in results], float)

    def _call_function(self, states: np.ndarray, alive: np.ndarray, round_index: int, time_s: float) -> dict[str, Any]:
        states, alive = copy_read_only(states[self._rows]), copy_read_only(alive[self._rows])
        if self._get_readings:
            self._readings = copy_read_only(self._get_readings(time_s)[self._rows])
        snapshot = Snapshot(states, self._readings, self._ids, alive, round_index, time_s, self._parameters)
        try:
            values = self._function(snapshot)
        except (Exception, SystemExit) as error:
            message = describe_exception(error, self._code_file)
            raise RunError(f"metrics, after round {round_index}: {message}") from error
        if not isinstance(values, Mapping):
            raise self._build_error(round_index, f"must return a dict of numbers by name, not {values!r:.60}")
        self.latest = {name: self._validate_metric(name, value, round_index) for name, value in values.items()}
        return self.latest

    def _validate_metric(self, name: Any, value: Any, round_index: int) -> float | bool:
        if name not in self.names:
            if not (isinstance(name, str) and name.isidentifier()):
                raise self._build_error(round_index, f"a name has letters, digits and underscores, unlike {name!r}")
            if name in _RESERVED_NAMES or name.startswith(_RESERVED_PREFIXES):
                raise self._build_error(round_index, f"'{name}' is the name of a built-in column; choose another")
            if len(self.names) == MAX_METRIC_COUNT:
                raise self._build_error(round_index, f"'{name}' is past the limit of {MAX_METRIC_COUNT} metrics")
            self.names[name] = len(self.names)
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if name == "converged" and not isinstance(value, bool):
            raise self._build_error(round_index, f"'converged' must be True or False, not {value!r:.60}")
        if not isinstance(value, Real) or (isinstance(value, int) and value.bit_length() > 1023):
            raise self._build_error(round_index, f"'{name}' must be one real number, not {value!r:.60}")
        return value if isinstance(value, bool) else float(value)

    def _build_error(self, round_index: int, message: str) -> RunError:
        return RunError(f"metrics, after round {round_index}: {message}{self._location}")
