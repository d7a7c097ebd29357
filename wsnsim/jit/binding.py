"""Calls of kernels that are so short that Numba's dispatch would dominate them."""

from functools import partial
from typing import Any

import numba
from numba.extending import is_jitted

from wsnsim.jit.kernels import Function, compile_kernel


def compile_short_kernel(function: Function) -> Any:
    """As `compile_kernel`, without reference counting: `function` and its callees cannot allocate."""
    return compile_kernel(function, _nrt=False)


def bind_kernel(kernel: Any, arguments: tuple[Any, ...], examples: tuple[Any, ...]) -> Function:
    """Return `kernel` with its leading `arguments`. The rest must have the types of `examples`, and are not checked."""
    if is_jitted(kernel):
        kernel = kernel.compile(tuple(map(numba.typeof, arguments + examples)))
    return partial(kernel, *arguments)
