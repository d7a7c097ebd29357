"""The sensors' `args` during an `iterate`: private copies, whose changes are written back when the call ends."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wsnsim.engine.api.steps import ROUND_INDEX, IterateInput, Placeholder
from wsnsim.errors import RunError
from wsnsim.jit.records import Column, find_changed_arrays, get_record_array, pack_records

EVENTS_HINT = "`engine: events` runs the step as it is"
_NUMBER_KINDS = "biufc"


class StepArguments:
    """The args of `inputs` as Python objects, for the reference engine. Row i belongs to the sensor `ids[i]`."""

    def __init__(self, inputs: Sequence[IterateInput], ids: np.ndarray) -> None:
        self._inputs, self._ids = inputs, ids
        owners: dict[int, int] = {}
        for row, entry in enumerate(inputs):
            for value in entry.args:
                if type(value) is np.random.Generator and owners.setdefault(id(value), row) != row:
                    sensors = f"sensors {ids[owners[id(value)]]} and {ids[row]}"
                    raise RunError(f"in iterate(), {sensors} share a random generator in args; pass sensor.rng")
        self._copy_inputs()

    def _copy_inputs(self) -> None:
        self._rows = [[x.copy() if isinstance(x, np.ndarray) else x for x in entry.args] for entry in self._inputs]

    def build_args(self, row: int, round_index: int) -> list[Any]:
        """Return the current args of `row`, for the round `round_index` of the call."""
        return [round_index if value is ROUND_INDEX else value for value in self._rows[row]]

    def _list_changes(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the row, the index and the current value of each array that a step has changed."""
        for row, entry in enumerate(self._inputs):
            for index, (original, current) in enumerate(zip(entry.args, self._rows[row], strict=True)):
                if isinstance(original, np.ndarray) and original.tobytes() != current.tobytes():
                    yield row, index, current

    def write_back(self) -> None:
        """Copy the changes into the sensors' own arrays. Raise RunError if one is read-only or shared."""
        if not (changes := list(self._list_changes())):
            return
        use_counts = Counter(id(value) for entry in self._inputs for value in entry.args)
        for row, index, current in changes:
            original = self._inputs[row].args[index]
            if use_counts[id(original)] > 1 or not original.flags.writeable:
                cause = (
                    "is passed more than once, or by other sensors too" if original.flags.writeable else "is read-only"
                )
                raise RunError(f"sensor {self._ids[row]}: the step changes args[{index}], which {cause}; pass a copy")
            original[...] = current


class PackedArguments(StepArguments):
    """The args as `records` for the kernel. Raises RunError unless one compiled step serves all `inputs`."""

    def _copy_inputs(self) -> None:
        first = self._inputs[0]
        for row, entry in enumerate(self._inputs):
            if len(entry.args) != len(first.args):
                raise self._build_error(row, "pass different numbers of args")
            if entry.step is not first.step and not _are_equivalent(entry.step, first.step):
                raise self._build_error(row, "pass different steps; use one function, and pass what differs in args")
        columns = zip(*(entry.args for entry in self._inputs), strict=True)
        self._columns = [self._convert_column(index, column) for index, column in enumerate(columns)]
        self.records = pack_records(self._columns, len(self._inputs))

    def _convert_column(self, index: int, values: tuple[Any, ...]) -> Column:
        """Return every sensor's `args[index]`, which are `values`, as a column for `pack_records`."""
        kinds = [(value.dtype, value.ndim) if type(value) is np.ndarray else type(value) for value in values]
        if set(kinds) == {np.random.Generator}:
            return list(values)
        if Placeholder in kinds:
            if rows := [row for row, kind in enumerate(kinds) if (kind is Placeholder) != (kinds[0] is Placeholder)]:
                raise self._build_error(rows[0], f"do not both pass wsnsim.ROUND_INDEX as args[{index}]")
            return None
        for kind in dict.fromkeys(kinds):
            row, is_array = kinds.index(kind), isinstance(kind, tuple)
            dtype = np.asarray(values[row]).dtype if is_array or np.isscalar(values[row]) else np.dtype(object)
            if dtype.kind not in _NUMBER_KINDS or dtype.char in "egG" or not dtype.isnative:
                raise RunError(
                    f"sensor {self._ids[row]}: iterate() compiles for numbers, NumPy arrays and sensor.rng, but "
                    f"args[{index}] is {_describe_value(values[row])}; {EVENTS_HINT}"
                )
            if row and (is_array or isinstance(kinds[0], tuple)):
                types = f"{_describe_value(values[0])} and {_describe_value(values[row])}"
                raise self._build_error(row, f"pass {types} as args[{index}]")
        return list(values) if isinstance(kinds[0], tuple) else np.array(values)

    def _build_error(self, row: int, difference: str) -> RunError:
        return RunError(f"in iterate(), sensors {self._ids[0]} and {self._ids[row]} {difference}; {EVENTS_HINT}")

    def _list_changes(self) -> Iterator[tuple[int, int, np.ndarray]]:
        for row, index in find_changed_arrays(self.records, self._columns):
            yield row, index, get_record_array(self.records, row, index, self._inputs[row].args[index].shape)


def _describe_value(value: Any) -> str:
    return f"a {value.ndim}-D {value.dtype} array" if type(value) is np.ndarray else f"a {type(value).__name__}"


def _are_equivalent(left: Any, right: Any) -> bool:
    """Return whether two values are interchangeable in compiled code, such as the closures of two sensors."""
    if left is right or type(left) is not type(right):
        return left is right
    if hasattr(left, "__closure__"):
        return left.__code__ is right.__code__ and _are_equivalent(*map(_get_captured_values, (left, right)))
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(_are_equivalent, left, right, strict=True))
    if isinstance(left, np.ndarray):
        return left.dtype == right.dtype and np.array_equal(left, right)
    return np.isscalar(left) and left == right


def _get_captured_values(function: Any) -> tuple[Any, ...]:
    cells = function.__closure__ or ()
    return function.__defaults__, *(cell.cell_contents for cell in cells if cell.cell_contents is not function)
