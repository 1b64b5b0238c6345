"""Plain values as JSON, so that the tests and the solution need never share a process."""

import numbers
from collections import Counter, OrderedDict, deque
from collections.abc import Iterator, Mapping, MappingView
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

_MOST_ITEMS = 10**6
_COLLECTIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)
}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}
_TEXTUAL: dict[str, Any] = {kind.__name__: kind for kind in (Fraction, Decimal, complex)}


class Unsupported(BaseException):
    """The tests need more of an object than can be passed between processes."""


class Opaque:
    """Stands for any other object that a solution returned. It equals nothing."""

    def __init__(self, is_true: bool) -> None:
        self._is_true = is_true

    def __bool__(self) -> bool:
        return self._is_true

    def __getattr__(self, name: str) -> Any:
        raise Unsupported

    def __call__(self, *_: object, **__: object) -> Any:
        raise Unsupported


def encode(value: Any, strict: bool = False) -> Any:
    """If `strict`, an object that is no plain value raises Unsupported."""
    if value is None or isinstance(value, bool | str):
        return value
    if type(value).__module__ == "numpy":
        return encode(value.tolist(), strict)
    if isinstance(value, numbers.Integral):
        # Python refuses to write a very long integer in decimal.
        return int(value) if int(value).bit_length() < 64 else ["int", hex(int(value))]
    for name, kind in _TEXTUAL.items():
        if isinstance(value, kind):
            return [name, str(value)]
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, bytes | bytearray):
        return ["bytes", value.hex()]
    if isinstance(value, range):
        return ["range", [value.start, value.stop, value.step]]
    if isinstance(value, Mapping):
        name = next((name for name, kind in _MAPPINGS.items() if isinstance(value, kind)), "dict")
        return [name, [[encode(k, strict), encode(v, strict)] for k, v in value.items()]]
    for name, collection in (*_COLLECTIONS.items(), ("iterator", Iterator | MappingView)):
        if isinstance(value, collection):
            return [name, [encode(each, strict) for each in islice(value, _MOST_ITEMS)]]
    if strict:
        raise Unsupported
    return ["object", bool(value)]


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    name, content = data
    if name in _TEXTUAL:
        return _TEXTUAL[name](content)
    if name in _MAPPINGS:
        return _MAPPINGS[name]({decode(key): decode(value) for key, value in content})
    if name == "int":
        return int(content, 16)
    if name == "bytes":
        return bytes.fromhex(content)
    if name == "range":
        return range(*content)
    if name == "object":
        return Opaque(bool(content))
    return _COLLECTIONS.get(name, iter)([decode(each) for each in content])
