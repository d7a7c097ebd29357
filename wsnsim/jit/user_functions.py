"""Compilation of a user's function of arrays, and of the functions that it calls, with bounds checks."""

import hashlib
import random
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import compiler, compiler_machinery, ir, ir_utils, typed_passes, untyped_passes
from numba.core.errors import TypingError

from wsnsim.jit import lowering, numba_internals, vectors
from wsnsim.jit.dependencies import Dependencies, is_library

_OPTIONS: dict[str, Any] = {
    "boundscheck": True,
    "forceinline": True,
    "no_cpython_wrapper": True,
    "error_model": "numpy",
}
_LIBRARY_DIRECTORIES = Path(numba.__file__).resolve().parents[1], Path(__file__).resolve().parents[1] / "engine"
_compiled: dict[tuple[str, str, int], tuple[Dependencies, Any]] = {}


def compile_user_function(function: Callable[..., Any]) -> Any:
    """Return a dispatcher of `function` for a kernel to inline. Functions with equal dependencies share one."""
    current = Dependencies(function)
    line_offsets = [[(line or 0) - code.co_firstlineno for *_, line in code.co_lines()] for code in current.codes]
    digest = hashlib.sha256(repr((current.digest, line_offsets)).encode() + _COMPILER_SOURCE).hexdigest()
    key = digest, function.__code__.co_filename, function.__code__.co_firstlineno  # Compile errors name lines.
    if key not in _compiled or not _compiled[key][0].is_current():
        dispatcher = numba_internals.create_dispatcher(
            function, can_allocate=True, pipeline_class=_Compiler, **_OPTIONS
        )
        dispatcher.compiler_digest = digest
        _compiled[key] = current, dispatcher
    return _compiled[key][1]


def describe_compile_error(error: Exception, function: Callable[..., Any]) -> str:
    """Return the line in or below `function` at which Numba raised `error`, and the first cause in its report."""
    report, code = re.sub(r"\x1b\[\d+m", "", str(error)), function.__code__
    lines = [line.strip() for line in report.splitlines() if line.strip() and not line.startswith("Failed in")]
    cause = next(iter(lines), type(error).__name__)
    if cause.startswith("No implementation of function") and len(lines) > 1:
        cause = f"Numba does not support {lines[1].removeprefix('>>> ')}"
    locations = (
        (Path(path).absolute(), line)
        for path, line in re.findall(r'File "(.+)", line (\d+)', report)
        if Path(path).resolve() == Path(code.co_filename).resolve()
        or not any(map(Path(path).resolve().is_relative_to, _LIBRARY_DIRECTORIES))
    )
    path, line = next(locations, (code.co_filename, code.co_firstlineno))
    return f"{path}:{line}: {code.co_name}() cannot be compiled: {cause.rstrip('.:')}"


def describe_runtime_error(error: Exception, function: Callable[..., Any]) -> str:
    """Return the type and message of an `error` from the compiled `function`, and its line or else the function's."""
    code, line_offset, arguments = function.__code__, 0, error.args
    if arguments and isinstance(source := arguments[-1], lowering.SourceLine):
        code = next((c for c in Dependencies(function).codes if c.co_qualname == source.function_name), code)
        line_offset, arguments = source.line_offset, arguments[:-1]
    message = ", ".join(map(str, arguments)).partition("\nFile")[0]
    return (
        f"{type(error).__name__}: {message} ({code.co_filename}:{code.co_firstlineno + line_offset}, in {code.co_name})"
    )


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _CompileCallees(compiler_machinery.FunctionPass):
    """Compiles the user's functions that a function refers to like itself, and rejects unseeded random numbers."""

    _name = "wsnsim_compile_callees"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value = _resolve_constant(state.func_ir, statement.value)
                if isinstance(getattr(value, "__self__", None), np.random.RandomState | random.Random):
                    message = f"{value.__name__}() does not follow the scenario's seed; pass sensor.rng in args"
                    raise TypingError(message, statement.loc)
                function = getattr(value, "py_func", value)
                if _is_user_function(function):
                    statement.value = ir.Global(function.__name__, compile_user_function(function), statement.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


def _resolve_constant(function_ir: Any, value: Any) -> Any:
    """Return the global, closure variable or attribute of a module that the IR `value` loads, or else None."""
    if isinstance(value, ir.Global | ir.FreeVar):
        return value.value
    if isinstance(value, ir.Expr) and value.op == "getattr":
        module = _resolve_constant(function_ir, ir_utils.guard(ir_utils.get_definition, function_ir, value.value))
        return getattr(module, value.attr, None) if isinstance(module, ModuleType) else None
    return None


def _is_user_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not (
        is_library(value.__module__) or numba_internals.find_overloads(value)
    )


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _LowerSmallArrays(typed_passes.NativeLowering):
    _name = "wsnsim_lower_small_arrays"
    lowering_class = lowering.SmallArrayLowering


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_LowerSmallArrays if cls is typed_passes.NativeLowering else cls, description)
            for cls, description in pipeline.passes
        ]
        pipeline.add_pass_after(_CompileCallees, untyped_passes.InlineClosureLikes)
        pipeline.finalize()
        return [pipeline]


_COMPILER_SOURCE = b"".join(Path(str(path)).read_bytes() for path in (__file__, lowering.__file__, vectors.__file__))
