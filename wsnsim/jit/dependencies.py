"""A digest of every value that Numba compiles into a function, transitively.

Numba freezes globals, closure cells, defaults, and attributes of modules and classes as constants.
The digest covers their values. It holds no address or set order, so every process computes the
same one, and an edit to something that the function does not reach leaves it unchanged.
"""

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Callable, Iterator
from enum import Enum
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite.ir
import numba
import numpy as np
from numba.extending import is_jitted

from wsnsim.jit import numba_internals

_VERSIONED_PACKAGES = {"numba", "numpy", "llvmlite"}
_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
_RAISE_OPCODE = dis.opmap["RAISE_VARARGS"]
_LITERAL_TYPES = {type(None), bool, int, float, str}
_UNBOUND = object()


class Dependencies:
    """A snapshot of the values that `root` reaches."""

    def __init__(self, root: Any) -> None:
        self.is_persistent = True
        """False if `root` reaches an opaque object, so that `digest` holds in this process only."""
        self.callees: list[Any] = []
        """The dispatchers and overloaded functions reached. Numba holds compiled code for each."""
        self.codes: list[CodeType] = []
        """The code objects reached, outside libraries."""
        self._bindings: list[tuple[Callable[[], Any], Any]] = []
        self._contents: list[tuple[Callable[[], Any], Any]] = []
        self._visited: dict[int, tuple[int, Any]] = {}
        self._namespaces: list[Any] = []
        self._names: set[str] = set()
        description = self._describe_value(root), list(self._describe_attributes())
        self.digest = hashlib.blake2b(ascii(description).encode(), digest_size=16).hexdigest()

    def is_current(self) -> bool:
        """Return whether no name has been rebound and no array modified since the snapshot."""
        return all(read() is value for read, value in self._bindings) and all(
            read() == value for read, value in self._contents
        )

    def _describe_binding(self, read: Callable[..., Any], *arguments: Any) -> Any:
        """Describe `read(*arguments)`, and record it for `is_current`."""
        self._bindings.append((partial(read, *arguments), value := read(*arguments)))
        return self._describe_value(value)

    def _describe_value(self, value: Any) -> Any:
        """Return nested tuples and lists of literals that identify `value`."""
        match value:
            case _ if value is _UNBOUND:
                return ("unbound",)
            case _ if type(value) in _LITERAL_TYPES:
                return repr(value)
            case Enum():
                return self._describe_value(type(value)), value.name
            case np.ndarray() | np.generic() if not value.dtype.hasobject:
                self._contents.append((partial(_hash_array, value), digest := _hash_array(value)))
                return type(value).__name__, digest
            case int() | float() | complex() | str() | bytes() | range() | np.dtype():
                return type(value).__name__, repr(value)
            case tuple():
                cls = "tuple" if type(value) is tuple else self._describe_value(type(value))
                return cls, [self._describe_value(item) for item in value]
            case frozenset():
                return "frozenset", [self._describe_value(item) for item in sorted(value, key=repr)]
            case slice():
                return "slice", self._describe_value((value.start, value.stop, value.step))
            case CodeType():
                return self._describe_code(value)
            case numba.types.Type():
                return self._describe_numba_type(value)
            case _ if value is ... or isinstance(value, llvmlite.ir.Type):
                return (str(value),)
        if id(value) in self._visited:
            return "reference", self._visited[id(value)][0]
        self._visited[id(value)] = len(self._visited), value
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        """Describe a mutable `value`, which may be part of a reference cycle."""
        if isinstance(value, list | set | dict):
            self._contents.append((partial(_list_item_ids, value), _list_item_ids(value)))
            return type(value).__name__, self._describe_value(_list_items(value))
        if is_jitted(value):
            self.callees.append(value)
            options = sorted(value.targetoptions.items()), sorted(value.locals.items())
            if hasattr(value, "compiler_digest"):  # Set by `compile_user_function`.
                return "user function", value.compiler_digest, self._describe_value(value.py_func)
            return "dispatcher", self._describe_value((value.py_func, *map(tuple, options)))
        if isinstance(value, numba_internals.Intrinsic):
            return "intrinsic", self._describe_value(value.__wrapped__)
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, ModuleType):
            if not is_library(value.__name__):
                self._namespaces.append(value)
            return "module", value.__name__
        if isinstance(value, type):
            return self._describe_class(value)
        if name := _find_library_name(value):
            return "library", name
        self.is_persistent = False
        return "opaque", id(value)

    def _describe_function(self, function: FunctionType) -> Any:
        # Numba imports a function's module by name when it loads a cache entry.
        name = function.__module__, function.__qualname__
        closure = [self._describe_binding(_read_cell, cell) for cell in function.__closure__ or ()]
        if is_library(function.__globals__.get("__name__")):
            return "function", name, closure
        if overloads := numba_internals.find_overloads(function):
            self.callees.append(function)
        attributes = [
            self._describe_binding(getattr, function, attribute)
            for attribute in ("__code__", "__defaults__", "__kwdefaults__")
        ]
        global_values = [
            self._describe_binding(function.__globals__.get, global_name, _UNBOUND)
            for global_name in dict.fromkeys(_list_names(function.__code__))
        ]
        return name, closure, attributes, global_values, self._describe_value(tuple(overloads))

    def _describe_code(self, code: CodeType) -> Any:
        self.codes.append(code)
        # A string constant can name an attribute through `getattr`.
        self._names.update(code.co_names, (item for item in code.co_consts if type(item) is str))
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_flags
        # Only a compiled `raise` or `assert` records its source location.
        raises = _RAISE_OPCODE in code.co_code[::2]
        location = (code.co_filename, list(code.co_lines())) if raises else None
        body = code.co_code, code.co_exceptiontable, code.co_names, self._describe_value(code.co_consts)
        return arguments, body, location

    def _describe_class(self, cls: type) -> Any:
        name = cls.__module__, cls.__qualname__
        if is_library(cls.__module__) and not hasattr(cls, "_fields"):
            return "class", name
        if issubclass(cls, Enum):
            members = tuple((key, member.value) for key, member in cls.__members__.items())
            return name, self._describe_value((cls.__bases__, members))
        if hasattr(cls, "class_type"):
            self.is_persistent = False  # A jitclass, whose methods Numba compiles separately.
        self._namespaces.append(cls)
        fields = getattr(cls, "_fields", None), getattr(cls, "_field_defaults", None)
        return name, self._describe_value((cls.__bases__, *fields))

    def _describe_numba_type(self, numba_type: Any) -> Any:
        if isinstance(numba_type, numba.types.Dispatcher):
            return self._describe_value(numba_type.dispatcher)
        # The name of a namedtuple's type omits its field names.
        components = [
            self._describe_value(component)
            for attribute in ("instance_class", "types", "dtype")
            if (component := vars(numba_type).get(attribute)) is not None
        ]
        return str(numba_type), components

    def _describe_attributes(self) -> Iterator[Any]:
        """Describe each attribute of a module or class that any code reached mentions by name.

        Pairing every name with every namespace covers modules that are passed as arguments.
        """
        described: set[tuple[int, str]] = set()
        while pending := [
            (index, name)
            for index in range(len(self._namespaces))
            for name in sorted(self._names)
            if (index, name) not in described
        ]:
            described.update(pending)
            for index, name in pending:
                namespace = self._namespaces[index]
                is_field = name in getattr(namespace, "_fields", ())
                if not is_field and hasattr(namespace, name):
                    yield index, name, self._describe_binding(getattr, namespace, name, _UNBOUND)
        # An attribute that is missing now may be defined before the next attempt to compile.
        for namespace in self._namespaces:
            self._contents.append((partial(dir, namespace), dir(namespace)))


def _list_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names of `code` and of the code objects nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _hash_array(array: np.ndarray | np.generic) -> tuple[Any, ...]:
    return repr(array.dtype), array.shape, array.strides, hashlib.sha256(array.tobytes()).digest()


def _list_items(container: list[Any] | set[Any] | dict[Any, Any]) -> tuple[Any, ...]:
    if isinstance(container, dict):
        return *container, *container.values()
    return tuple(sorted(container, key=repr) if isinstance(container, set) else container)


def _list_item_ids(container: list[Any] | set[Any] | dict[Any, Any]) -> list[tuple[int, Any]]:
    """Return each item with its id. Holding the item keeps its id from being reused."""
    return [(id(item), item) for item in _list_items(container)]


def is_library(module_name: str | None) -> bool:
    """Return whether the versions of Python, NumPy and Numba determine the module's contents."""
    package = (module_name or "").partition(".")[0]
    if package in sys.stdlib_module_names:
        path = getattr(sys.modules.get(package), "__file__", None)
        return path is None or path.startswith(_STDLIB_DIRECTORY)
    return package in _VERSIONED_PACKAGES


def _find_library_name(value: Any) -> str | None:
    """Return the qualified name of a library's built-in function or ufunc, or else None."""
    module_name, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module_name, str) or not isinstance(name, str):
        return None
    is_exported = getattr(sys.modules.get(module_name), name, None) is value
    is_random = module_name.partition(".")[0] == "numpy" and getattr(np.random, name, None) is value
    return f"{module_name}.{name}" if is_library(module_name) and (is_exported or is_random) else None
