"""The messages for a protocol or update rule that fails, and for sensors that wait for ever."""

import inspect
import traceback
from pathlib import Path

import numpy as np

from wsnsim.engine.api.requests import ABSENT, RequestTable
from wsnsim.errors import TreeError, format_list

_ENGINE_DIRECTORY = Path(__file__).parents[1]


def describe_exception(error: BaseException, code_file: str | None, has_unawaited_call: bool = False) -> str:
    """Return the type and message of `error`, and the last line outside the engine (in `code_file`, if any)."""
    if isinstance(error, TreeError):
        return str(error)
    frames = [
        (frame, line_number)
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if not Path(frame.f_code.co_filename).is_relative_to(_ENGINE_DIRECTORY)
    ]
    description = f"{type(error).__name__}: {error}"
    if frames := [entry for entry in frames if entry[0].f_code.co_filename == code_file] or frames:
        frame, line_number = frames[-1]
        description += f" ({frame.f_code.co_filename}:{line_number}, in {frame.f_code.co_name})"
        generators = filter(inspect.isgenerator, frame.f_locals.values())
        has_unawaited_call |= inspect.GEN_CREATED in map(inspect.getgeneratorstate, generators)
    is_misuse = isinstance(error, TypeError | AttributeError) and not isinstance(error, UnawaitedCallError)
    return description + "; is a `yield from` missing?" * (has_unawaited_call and is_misuse)


def describe_compile_error(error: Exception) -> str:
    """Return the first cause in the report of Numba's `error`, and its location in the user's file."""
    lines = [line.strip() for line in str(error).splitlines()]
    cause = next(line for line in lines if line and not line.startswith("Failed in"))
    location = next((line for line in lines if line.startswith("File")), "")
    return f"the update rule cannot be compiled: {cause} {location}".rstrip(": ")


class UnawaitedCallError(TypeError):
    """A sensor's call was made, and never run by `yield from`."""

    def __init__(self, call_name: str) -> None:
        super().__init__(f"{call_name}() was called without `yield from`, so it did nothing")


def describe_waiting(requests: RequestTable, other_groups: dict[str, list[int]], ids: np.ndarray) -> str:
    """Return what the sensors of `ids` wait in, by `requests` and `other_groups`, the smallest group first."""
    groups = {f"in {call.signature}": sorted(call.inputs) for call in requests.collectives.values()}
    groups["in exchange()"] = [index for index, size in enumerate(requests.payload_sizes) if size != ABSENT]
    groups |= other_groups
    groups["already returned"] = sorted(set(range(len(ids))).difference(*groups.values()))
    return "; ".join(
        f"sensor{'s' * (len(group) > 1)} {format_list(ids[group], max_items=5)} {state}"
        for state, group in sorted(groups.items(), key=lambda item: len(item[1]))
        if group
    )
