"""User-defined protocols: the `@wsnsim.protocol` decorator, and the loader of plugin files."""

import copy
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import AsyncGeneratorType, CodeType, CoroutineType
from typing import Any, ClassVar, Literal, get_type_hints

import numpy as np
from pydantic import Field, PydanticUserError, create_model

from wsnsim.data.source import Readings
from wsnsim.engine.api.diagnostics import describe_exception
from wsnsim.engine.api.sensor import Program
from wsnsim.errors import InputError, RunError
from wsnsim.protocols.base import PROTOCOLS, DeploymentParameters, Evaluation, Protocol
from wsnsim.scenario import InputFile


class Plugin(Protocol):
    """A protocol whose parameters are the keyword arguments of a function."""

    function: ClassVar[Callable[..., Any]]
    metrics_function: ClassVar[Callable[..., Any] | None] = None
    checks_outputs: ClassVar[bool] = False

    def build_program(self, deployment: DeploymentParameters) -> Program:
        function = type(self).function
        parameters = {name: value for name, value in self if name != "kind"}
        if all(isinstance(value, int | float | str | None) for value in parameters.values()):
            return partial(function, **parameters)
        # A shared mutable parameter would be a communication channel that bypasses the radio.
        return lambda sensor: function(sensor, **copy.deepcopy(parameters))

    def evaluate_outputs(self, readings: Readings, deployment: DeploymentParameters, outputs: list[Any]) -> Evaluation:
        if set(map(type, outputs)) == {float}:
            return Evaluation({"output_0": np.array(outputs)})
        _check_synchronous_outputs(outputs)
        rows = [dict(_name_cells("output", output)) for output in outputs]
        names = dict.fromkeys(name for row in rows for name in row)
        return Evaluation({name: _build_column([row.get(name) for row in rows]) for name in names})


def _name_cells(prefix: str, output: Any) -> Iterator[tuple[str, Any]]:
    """Yield (column name, value) for one sensor's `output`: by key in a mapping, else by index."""
    if isinstance(output, Mapping):
        for key, value in output.items():
            cells = list(_name_cells(f"{prefix}_{key}", value))
            yield from [(f"{prefix}_{key}", cells[0][1])] if np.isscalar(value) else cells
    else:
        yield from ((f"{prefix}_{i}", cell) for i, cell in enumerate(_flatten_output(output)))


def _flatten_output(output: Any) -> Iterator[Any]:
    """Yield the scalars of `output` in depth-first order, with other objects as text."""
    if isinstance(output, np.ndarray | np.generic):
        output = output.tolist()
    if isinstance(output, Mapping):
        raise RunError("the protocol returned a dict inside a list or tuple; return one dict")
    if isinstance(output, tuple | list):
        for item in output:
            yield from _flatten_output(item) if item is not None else [None]
    elif isinstance(output, int | float | str):
        yield output
    elif isinstance(output, CoroutineType | AsyncGeneratorType):
        _check_synchronous_outputs([output])
    elif inspect.isgenerator(output):
        raise RunError(f"the protocol returned {output.__name__}(...) without `yield from`")
    elif output is not None:
        yield output.hex() if isinstance(output, bytes) else str(output)


def _build_column(values: list[Any]) -> np.ndarray:
    """Return `values` as an array in which every integer stays exact."""
    if any(isinstance(value, str) for value in values):
        return np.array([None if value is None else str(value) for value in values], object)
    integers = [value for value in values if isinstance(value, int)]
    if len(integers) == len(values) and all(-(2**63) <= value < 2**63 for value in integers):
        return np.array(values, np.int64)
    has_floats = any(isinstance(value, float) for value in values)
    if not integers or (has_floats and all(abs(value) <= 2**53 for value in integers)):
        return np.array(values, float)
    return np.array([int(value) if isinstance(value, int) else value for value in values], object)


def _is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def _check_synchronous_outputs(outputs: list[Any]) -> None:
    """Raise `InputError` if `outputs` holds the result of calling an `async def`."""
    code = None
    for output in outputs:
        if isinstance(output, CoroutineType):
            code = output.cr_code
            output.close()  # Prevents a "never awaited" warning for each sensor.
        elif isinstance(output, AsyncGeneratorType):
            code = output.ag_code
    if code:
        raise _make_async_error(code)


def _make_async_error(code: CodeType) -> InputError:
    return InputError(
        f"{code.co_filename}:{code.co_firstlineno}: {code.co_name}() is an `async def`, which the "
        "simulator cannot run; define it with `def`, and replace each `await` with `yield from`"
    )


def protocol[F: Callable[..., Any]](name: str, *, metrics: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Return a decorator that registers `function(sensor, **parameters)` as the protocol `name`.

    The function is the program of one sensor. Its other arguments are read from the scenario's `protocol` section and
    validated against their annotations. Its return value becomes the columns `output_0`, `output_1` and so on.
    `metrics(snapshot)` is called at each recorded round, and returns a dict of numbers.
    """
    if not isinstance(name, str):
        raise InputError('give the protocol a name: @wsnsim.protocol("name")')
    if not issubclass(PROTOCOLS.models.get(name, Plugin), Plugin):
        raise InputError(f"'{name}' is a built-in protocol; choose another name")
    if metrics is not None and not callable(metrics):
        raise InputError(f"protocol '{name}': metrics must be a function of a snapshot, not {metrics!r:.60}")

    def register_function(function: F) -> F:
        innermost = inspect.unwrap(function, stop=_is_async)
        if _is_async(innermost) and inspect.isfunction(innermost):
            raise _make_async_error(innermost.__code__)
        fields: dict[str, Any] = {"kind": (Literal[name], name), **dict(_iter_fields(function))}
        try:
            model = create_model(name, __base__=Plugin, __doc__=function.__doc__, **fields)
            model.model_rebuild()
        except PydanticUserError:
            raise InputError(
                f"protocol '{name}': annotate its parameters with plain types, such as int, float, str or list"
            ) from None
        model.function, model.metrics_function = function, metrics
        PROTOCOLS.add(model)
        return function

    return register_function


def _iter_fields(function: Callable[..., Any]) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Yield the name and pydantic field of each parameter of `function` after the sensor."""
    if not (parameters := inspect.signature(function).parameters):
        raise InputError(f"{function.__name__}() must take the sensor as its first argument")
    annotations = get_type_hints(function, include_extras=True)
    for name, parameter in list(parameters.items())[1:]:
        if name == "kind" or name.startswith("_") or hasattr(Plugin, name):
            raise InputError(f"{function.__name__}(): the parameter name '{name}' is reserved")
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            default = ... if parameter.default is parameter.empty else parameter.default
            yield name, _define_field(annotations.get(name, Any), default)


def _define_field(annotation: Any, default: Any) -> tuple[Any, Any]:
    """Return pydantic's (type, default). A `Path` becomes an input file, which provenance hashes."""
    annotation = annotation | None if default is None else annotation
    file_types: dict[Any, Any] = {Path: InputFile, list[Path]: list[InputFile]}
    for path_type, file_type in file_types.items():
        if annotation in (path_type, path_type | None):
            field_type = file_type if annotation == path_type else file_type | None
            return field_type, Field(default, validate_default=True)
    return annotation, default


def load_plugin(path: Path) -> None:
    """Execute the Python file at `path`, so that its decorators register their definitions."""
    spec = importlib.util.spec_from_file_location(f"wsnsim_plugin_{path.stem}", path.absolute())
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: a plugin must be an existing .py file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Sibling modules are importable, as for a script, but do not shadow installed packages.
    if (directory := str(path.absolute().parent)) not in sys.path:
        sys.path.append(directory)
    try:
        # Bypass the .pyc cache, which misses an edit of the same length in the same second.
        exec(compile(path.read_bytes(), str(spec.origin), "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: SyntaxError: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: {describe_exception(error, spec.origin)}") from None
