"""Pointers address the elements that NumPy indexes, and a call by address behaves like a direct one."""

import numba
import numpy as np
import pytest

from wsnsim import jit

INTERFACE = jit.KernelInterface(numba.types.CPointer(numba.float64), numba.float64)
call_by_address = INTERFACE.call


@jit.compile_kernel
def read_elements(array, index):
    return jit.get_pointer(array)[5], jit.get_pointer(array, index)[2], jit.get_pointer(array, 1, index, 3)[0]


@jit.compile_kernel
def update_element(address, array, operand):
    call_by_address(address, jit.get_pointer(array, 1), operand)


@jit.compile_kernel
def add_operand(element, operand):
    element[0] += operand


@jit.compile_kernel
def divide_by_operand(element, operand):
    if not operand:
        raise ValueError("operand is 0")
    element[0] /= operand


def test_pointer_addresses_the_indexed_element():
    array = np.arange(24.0).reshape(2, 3, 4)
    assert read_elements(array, np.uint32(1)) == (array.flat[5], array[1, 0, 2], array[1, 1, 3])


def test_pointer_to_a_strided_array_is_refused():
    with pytest.raises(jit.CompileError):
        read_elements(np.zeros((2, 3, 8))[..., ::2], 1)


def test_one_caller_serves_all_kernels_of_an_interface():
    array = np.array([1.0, 2.0, 3.0])
    update_element(INTERFACE.get_address(add_operand), array, 4)
    update_element(INTERFACE.get_address(divide_by_operand), array, 3)
    with pytest.raises(ValueError, match="operand is 0"):
        update_element(INTERFACE.get_address(divide_by_operand), array, 0)
    assert array.tolist() == [1, 2, 3]
    assert len(update_element.signatures) == 1
