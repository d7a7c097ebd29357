"""A sensor's input to `iterate`, and its validation."""

import dis
import inspect
import operator
from collections.abc import Callable, Generator
from enum import Enum
from functools import lru_cache
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Placeholder(Enum):
    """An item of `args` that is replaced with a value in each round."""

    ROUND_INDEX = "round index"


ROUND_INDEX = Placeholder.ROUND_INDEX
"""In the `args` of `iterate`, it stands for the current round of that call, from 1."""


class IterateInput(NamedTuple):
    step: FunctionType
    state: np.ndarray
    args: tuple[Any, ...]
    round_count: int


def validate_iterate_input(step: Callable[..., Any], state: ArrayLike, rounds: int, args: Any) -> IterateInput:
    """Return the arguments of `iterate`, with a float64 copy of `state`. Raise TypeError or ValueError if invalid."""
    function = getattr(step, "py_func", step)
    if type(function) is not FunctionType:
        raise TypeError(f"iterate() takes a function defined with `def` as its step, not {step!r:.60}")
    value = np.asarray(state)
    if value.dtype.kind not in "biuf" or value.ndim != 1 or not value.size:
        raise TypeError(f"iterate() takes a 1-D array of real numbers as its state, not {state!r:.60}")
    if not hasattr(rounds, "__index__") or rounds < 0:
        raise ValueError(f"iterate() takes an integer of at least 0 as rounds, not {rounds!r:.60}")
    if not isinstance(args, tuple):
        raise TypeError(f"iterate() takes a tuple as args, such as args=(x,), not {args!r:.60}")
    _check_step(function.__code__, len(function.__defaults__ or ()), len(args))
    return IterateInput(function, value.astype(float), args, operator.index(rounds))


def return_immediately[T](value: T) -> Generator[Any, Any, T]:
    """Return `value` to a `yield from`, without waiting."""
    yield from ()
    return value


@lru_cache(maxsize=256)
def _check_step(code: CodeType, default_count: int, arg_count: int) -> None:
    """Raise TypeError if the step with `code` cannot take `arg_count` args, or does not write its state in place."""
    name, has_varargs = f"the step {code.co_name}()", code.co_flags & inspect.CO_VARARGS
    if 2 + arg_count < code.co_argcount - default_count or (2 + arg_count > code.co_argcount and not has_varargs):
        parameters = ", ".join(code.co_varnames[: code.co_argcount])
        raise TypeError(f"{name} takes ({parameters}), but is called with the state, mixed and {arg_count} args")
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise TypeError(f"{name} must be a plain function, without `yield` or `async`")
    state = code.co_varnames[0]
    for previous, instruction in pairwise(dis.get_instructions(code)):
        if instruction.opname == "RETURN_VALUE" and previous.argrepr not in ("None", state):
            mistake = "returns a value"
        elif state in _list_stored_names(instruction) and not _is_in_place_operator(previous):
            mistake = f"rebinds `{state}`"
        else:
            continue
        raise TypeError(
            f"{name} {mistake} at {code.co_filename}:{instruction.line_number}; "
            f"write the next state in place, as in `{state}[:] = ...`"
        )


def _list_stored_names(instruction: dis.Instruction) -> tuple[str, ...]:
    if instruction.opname in ("STORE_FAST", "STORE_DEREF"):
        return (instruction.argval,)
    stored_count = instruction.opname.count("STORE_FAST")  # A superinstruction has two operands.
    return instruction.argval[:stored_count] if stored_count else ()


def _is_in_place_operator(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_OP" and instruction.argrepr.endswith("=")
