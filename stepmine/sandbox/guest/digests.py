"""Digests of a program's variables. Equal digests mean values that later code cannot tell apart.

Only values of known types (not their subclasses) get a digest. A value also gets none if it is too
large, or shares a mutable part with another variable.
"""

import sys
from _blake2 import blake2b
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from decimal import Decimal, getcontext
from fractions import Fraction
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

_VALUE_BUDGET, _PROGRAM_BUDGET = 2_000, 10_000
"""In objects visited; a string, number or array counts once more for every 64 bytes."""
_MAX_DEPTH = 40
_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable", "co_name"),
)
_FUNCTION_FIELDS = (
    *("__code__", "__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__"),
    *("__annotations__", "__dict__"),
)
_PLAIN_DATA = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, type(None))

_named: dict[int, tuple[object, str]] = {}
"""Each object that a preloaded library exports, with its digest, by id. Holding it pins the id."""
_initial_state: dict[str, object] = {}
_unknown_state: set[str] = set()
"""The modules of `sandbox.packages`. Each may keep state that no digest covers."""


class _NoDigest(Exception):
    """A value, or the whole program's state, cannot be given a reliable digest."""


def record_libraries(modules: list[str], packages: list[str]) -> None:
    """Record the libraries' objects and state before the first fork. Reseed them afterwards."""
    for module in ("builtins", *modules):
        for name, value in sorted(vars(sys.modules[module]).items()):
            if not (name.startswith("_") or isinstance(value, (*_PLAIN_DATA, ModuleType))):
                _named.setdefault(id(value), (value, _hash(f"{module}.{name}")))
    _initial_state.update(_library_state())
    _unknown_state.update(name.partition(".")[0] for name in packages)


def describe(namespace: dict[str, Any], *, pure: bool) -> bytes:
    """Lines of `name digest`, or of the name alone for a value with no digest."""
    walk = _Walk(namespace)
    digests = {
        name: walk.digest(name, value)
        for name, value in list(namespace.items())
        if not (name.startswith("__") and name.endswith("__"))
    }
    if not all(name.isidentifier() for name in digests):
        raise _NoDigest
    state = "" if pure else _changed_state()
    lines = [
        name
        if digest is None or name in walk.sharing
        else f"{name} {_hash(state + digest) if state else digest}"
        for name, digest in digests.items()
    ]
    return "\n".join(lines).encode()


def _library_state() -> dict[str, object]:
    """The libraries' global state. A random generator's next draw stands for its whole state."""
    context = getcontext()
    state: dict[str, object] = {
        "random": sys.modules["random"].getrandbits(64),
        "decimal": (context.prec, context.rounding, context.Emin, context.Emax),
        "digits": sys.get_int_max_str_digits(),
    }
    if mpmath := sys.modules.get("mpmath"):
        state["mpmath"] = mpmath.mp.prec
    if numpy_random := sys.modules.get("numpy.random"):
        state["numpy"] = (numpy_random.random(), sys.modules["numpy"].get_printoptions())
    return state


def _changed_state() -> str:
    """A hash of any changed library state, for every digest. Raises if a thread still runs."""
    threading = sys.modules.get("threading")
    if threading and threading.active_count() > 1:
        raise _NoDigest
    changed = [item for item in _library_state().items() if item[1] != _initial_state.get(item[0])]
    return _hash(repr(changed)) if changed else ""


def _hash(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest()


class _Walk:
    """Serialises values as text, such that different values never give the same text."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.sharing: set[str] = set()
        self._namespace = namespace
        self._owners: dict[int, tuple[str, int, object]] = {}
        self._left = _PROGRAM_BUDGET
        self._name, self._floor, self._first = "", 0, 0

    def digest(self, name: str, value: object) -> str | None:
        if id(value) in _named:
            return _named[id(value)][1]
        self._name, self._first = name, len(self._owners)
        self._floor = max(self._left - _VALUE_BUDGET, 0)
        try:
            return _hash(self._spell(value, 0))
        except Exception:
            return None

    def _spend(self, size: int) -> None:
        cost = 1 + size // 64
        if self._left - cost < self._floor:
            raise _NoDigest
        self._left -= cost

    def _spell(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind is int:
            self._spend(value.bit_length() // 8)
            return hex(value)
        if kind is str or kind is bytes:
            self._spend(len(value))
            return repr(value)
        self._spend(0)
        if kind is float or kind is complex:
            if value != value:  # Containers tell one NaN from another by identity.
                raise _NoDigest
            return f"{kind.__name__}:{value!r}"
        if kind is bool or value is None:
            return repr(value)
        if id(value) in _named:
            return f"@{_named[id(value)][1]}"
        if depth > _MAX_DEPTH:
            raise _NoDigest
        parts, mutable = self._open(value)
        if mutable and (reference := self._claim(value)):
            return reference
        inner = ",".join([self._spell(part, depth + 1) for part in parts])
        return f"{kind.__module__}.{kind.__qualname__}({inner})"

    def _claim(self, value: object) -> str | None:
        """Record which variable holds a mutable object. For one seen before, return a reference."""
        if id(value) not in self._owners:
            self._owners[id(value)] = (self._name, len(self._owners) - self._first, value)
            return None
        owner, index, _ = self._owners[id(value)]
        if owner != self._name:
            self.sharing |= {owner, self._name}
        return f"#{index}"

    def _open(self, value: Any) -> tuple[Iterable[object], bool]:
        """A value's parts, and whether it can change."""
        kind = type(value)
        if kind is tuple or kind is list:
            return value, kind is list
        if kind is set or kind is frozenset:
            self._spend(len(value) * 8)
            if not all(map(_hashes_by_value, value)):
                raise _NoDigest
            return value, kind is set  # In iteration order, since a later print shows it.
        if kind is dict:
            return value.items(), True
        if kind in (Counter, OrderedDict, defaultdict) and not getattr(value, "__dict__", None):
            self._spend(len(value) * 8)
            return (getattr(value, "default_factory", None), *value.items()), True
        if kind is deque:
            self._spend(len(value) * 8)
            return (value.maxlen, *value), True
        if kind is Fraction:
            return (value.numerator, value.denominator), False
        if kind is Decimal and not value.is_nan():
            return (str(value),), False
        if kind is range or kind is slice:
            return (value.start, value.stop, value.step), False
        if kind is ModuleType and id(sys.modules.get(value.__name__)) == id(value):
            return (_known(value.__name__),), False
        if kind is CodeType:
            return [getattr(value, field) for field in _CODE_FIELDS], False
        if kind is FunctionType and value.__globals__ is self._namespace:
            return self._function(value), True
        if (kind in (FunctionType, BuiltinFunctionType) or isinstance(value, type)) and _public(
            value
        ):
            return (_known(value.__module__), value.__qualname__), False
        if kind.__module__.startswith("sympy."):
            return self._sympy(value)
        if kind.__module__ == "numpy":
            return self._numpy(value)
        raise _NoDigest

    def _function(self, function: FunctionType) -> Iterable[object]:
        for field in _FUNCTION_FIELDS:
            yield getattr(function, field)
        for cell in function.__closure__ or ():
            yield self._claim(cell)
            yield cell.cell_contents

    def _sympy(self, value: Any) -> tuple[Iterable[object], bool]:
        sympy = sys.modules["sympy"]
        if isinstance(value, sympy.core.function.UndefinedFunction):
            return (value.__name__, tuple(sorted(value._kwargs.items()))), False
        if type(value) is sympy.MutableDenseMatrix:
            self._spend(len(value) * 8)
            return (value.shape, *value.flat()), True
        if isinstance(value, sympy.Basic):
            # What sympy's own equality compares: arguments, assumptions, precision.
            content = value._hashable_content()
            return (type(value), () if content is value._args else value.args, *content), False
        raise _NoDigest

    def _numpy(self, value: Any) -> tuple[Iterable[object], bool]:
        numpy = sys.modules["numpy"]
        array = type(value) is numpy.ndarray
        if not (array or isinstance(value, numpy.generic)) or value.dtype.kind not in "biufc":
            raise _NoDigest
        self._spend(value.nbytes)
        parts = [value.dtype.str, value.shape, value.tobytes()]
        if array:
            owner = value if value.base is None else value.base  # Views share its memory.
            if type(owner) is not numpy.ndarray or self._claim(owner):
                raise _NoDigest
            parts += [value.strides, value.flags.writeable]
        return parts, False


def _known(module: str) -> str:
    """The module's name. Raises if its state is unknown."""
    if module.partition(".")[0] in _unknown_state:
        raise _NoDigest
    return module


def _public(value: Any) -> bool:
    """Whether importing a library's class or function by its name gives this very object."""
    home = sys.modules.get(value.__module__)
    return value.__module__ != "__main__" and getattr(home, value.__qualname__, None) is value


def _hashes_by_value(value: object) -> bool:
    """False if it hashes by address: its place in a set then differs between processes."""
    if type(value) is tuple or type(value) is frozenset:
        return all(map(_hashes_by_value, value))
    return value is not None and (not callable(value) or type(value).__module__[:6] == "sympy.")
