"""Compilation of kernels, and their recompilation when a dependency changes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.extending import is_jitted

from wsnsim.jit import numba_internals
from wsnsim.jit.dependencies import Dependencies
from wsnsim.jit.numba_internals import CompileError, EntryKey, create_dispatcher

type Function = Callable[..., Any]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_CODEGEN_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "USING_SVML")
_MAX_INTERPRETED_ELEMENTS = 20_000
"""Python takes about 10 ms for so many. Loading a kernel takes about half that, and compiling one 100 to 600 ms."""

_kernels: list[Any] = []
_snapshots: dict[Any, Dependencies] = {}
"""For each dispatcher or overloaded function, the values that its compiled code holds."""
_callers: dict[Function, Dependencies] = {}
_specializations: dict[Any, tuple[Dependencies, Any]] = {}


def compile_kernel(function: Function, **options: Any) -> Any:
    """Return `function`, compiled on first use and cached on disk under a digest of its dependencies."""
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    _enable_cache(dispatcher)
    _kernels.append(dispatcher)
    return dispatcher


def compile_helper(function: Function, **options: Any) -> Any:
    """As `compile_kernel`, for a `function` that only kernels call. It compiles faster without a wrapper for Python."""
    dispatcher = compile_kernel(function, no_cpython_wrapper=True, **options)
    numba_internals.forbid_python_calls(dispatcher)
    return dispatcher


def compile_setup_kernel(function: Function) -> Function:
    """As `compile_kernel`, but run `function` as Python until its calls total `_MAX_INTERPRETED_ELEMENTS` elements.

    Its time must be linear in the size of its arrays, and its result the same under NumPy's rules for scalar types.
    Other kernels cannot call it.
    """
    kernel, element_count = compile_kernel(function), 0

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        nonlocal element_count
        if element_count <= _MAX_INTERPRETED_ELEMENTS:
            element_count += sum(getattr(argument, "size", 1) for argument in arguments)
        return (function if element_count <= _MAX_INTERPRETED_ELEMENTS else kernel)(*arguments)

    return call_kernel


def specialize_kernel(
    template: Function, helpers: tuple[Function, ...], is_internal: bool = False, **parts: Any
) -> Any:
    """Return the kernel of `template` with `helpers` inlined, and global names bound to `parts`.

    Parts are functions, dispatchers or constants. Each combination has its own cache entry, and a change to
    anything that it depends on gives a new kernel.

    The template and helpers do no reference counting, which threads would contend for, so only the
    parts can allocate. A kernel that `is_internal` cannot be called from Python, which makes it quicker to compile.
    """
    key = template, helpers, is_internal, *parts.items()
    previous, dispatcher = _specializations.get(key, (None, None))
    if previous is None or not previous.is_current():
        current = Dependencies(key)
        if previous is None or previous.digest != current.digest:
            dispatcher = _build_specialization(template, helpers, is_internal, parts)
        _specializations[key] = current, dispatcher
    return dispatcher


def _build_specialization(
    template: Function, helpers: tuple[Function, ...], is_internal: bool, parts: dict[str, Any]
) -> Any:
    namespace = dict(template.__globals__)

    def rebind_globals(function: Function) -> Function:
        return FunctionType(function.__code__, namespace, argdefs=function.__defaults__)

    # Helpers are inlined by LLVM, not as closures: Numba's own inliner drops stores to arrays that
    # it reaches through a tuple.
    inline: Function = partial(create_dispatcher, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    namespace |= {
        name: inline(part, can_allocate=True) if callable(part) and not is_jitted(part) else part
        for name, part in parts.items()
    }
    namespace |= {helper.__name__: inline(rebind_globals(helper), can_allocate=False) for helper in helpers}
    dispatcher = create_dispatcher(
        rebind_globals(template), can_allocate=False, no_cpython_wrapper=is_internal, **_OPTIONS
    )
    _enable_cache(dispatcher)
    numba_internals.enable_slp_vectorizer(dispatcher)
    if is_internal:
        numba_internals.forbid_python_calls(dispatcher)
    return dispatcher


def refresh_kernels() -> None:
    """Recompile each loaded kernel whose dependencies have changed in this process."""
    for dispatcher in _kernels:
        if is_jitted(dispatcher) and dispatcher.signatures:
            _refresh_compiled_code(dispatcher)


def refresh_callees(*functions: Function) -> None:
    """Recompile the outdated Numba functions that `functions` call when they run as Python."""
    for function in functions:
        if function not in _callers or not _callers[function].is_current():
            _callers[function] = Dependencies(function)
        for callee in _callers[function].callees:
            _refresh_compiled_code(callee)


def _refresh_compiled_code(target: Any) -> Dependencies:
    """Return the dependencies of `target`, after discarding code compiled from other values.

    Callees come first: a caller links their compiled code, and would carry it into its cache entry.
    """
    previous = _snapshots.get(target)
    if previous is not None and previous.is_current():
        return previous
    with numba_internals.compiler_lock:
        current = _snapshots[target] = Dependencies(target)
        try:
            for callee in current.callees:
                if callee is not target:
                    _refresh_compiled_code(callee)
            if previous is None or previous.digest != current.digest:
                _discard_compiled_code(target)
        except BaseException:
            del _snapshots[target]
            raise
    return current


def _discard_compiled_code(target: Any) -> None:
    if not is_jitted(target):
        numba_internals.discard_compiled_overloads(target)
        return
    numba_internals.discard_compile_errors(target)
    if target.stats.cache_path is not None:
        _enable_cache(target)  # A user's `cache=True`, which ignores changes to other files.
    if target.signatures:
        with suppress(CompileError):  # The next call raises it again, where it is reported.
            target.recompile()


def _enable_cache(dispatcher: Any) -> None:
    if is_jitted(dispatcher):  # It is a plain function under NUMBA_DISABLE_JIT.
        numba_internals.install_cache(dispatcher, partial(_compute_entry_name, dispatcher))


def _compute_entry_name(dispatcher: Any, key: EntryKey) -> str | None:
    """Return the name of an overload's cache entry, or None if it must not be stored."""
    code = _refresh_compiled_code(dispatcher)
    settings = [repr(getattr(numba.config, name, None)) for name in _CODEGEN_SETTINGS]
    entry = Dependencies((code.digest, key, settings, _VERSIONS))
    for callee in entry.callees:
        _refresh_compiled_code(callee)
    return entry.digest if code.is_persistent and entry.is_persistent else None
