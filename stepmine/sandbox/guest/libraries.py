"""Loads libraries before the first fork, and fixes their sources of chance."""

import os
import random
import site
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from .settings import Fault, Settings

_ALWAYS = (
    "math",
    "cmath",
    "fractions",
    "decimal",
    "itertools",
    "functools",
    "collections",
    "random",
)
_SCIPY = ("special", "linalg", "optimize", "integrate", "stats")

_seed_generator = random.Random.seed
_entropy = random.Random(1)


class _Packages:
    """Finds the listed packages alone, of all that are installed beside them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._folders:
            return None
        source = os.path.join(self._folders[name], "__init__.py")
        spec = ModuleSpec(name, SourceFileLoader(name, source), origin=source)
        spec.has_location, spec.submodule_search_locations = True, [self._folders[name]]
        return spec


def load(settings: Settings) -> list[str]:
    """Import and warm up the libraries. Return the names of those that are now loaded."""
    sys.meta_path.append(_Packages(settings.packages))
    site.setquit()
    site.sethelper()
    _replace_entropy()
    names = [*_ALWAYS, *settings.preload]
    if "scipy" in names:
        names += [f"scipy.{part}" for part in _SCIPY]
    for name in names:
        try:
            import_module(name)
        except ImportError as error:
            raise Fault(f"{name} cannot be imported in the sandbox: {error}") from error
    if "sympy" in names:
        _warm_sympy()
    if "numpy" in names:
        numpy_random = import_module("numpy.random")
        numpy_random.seed(0)
        numpy_random.bit_generator.randbits = _entropy.getrandbits
    _entropy.seed(1)  # Imports drew from it, and servers that import less must agree.
    return names


def seed() -> None:
    """Call after each fork, at which Python seeds `random` afresh."""
    random.seed(0)


def _replace_entropy() -> None:
    """Make generators that are given no seed, as in `random.Random()`, draw a repeatable one."""

    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        _seed_generator(self, _entropy.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed  # type: ignore[method-assign]
    random.seed = vars(random)["_inst"].seed


def _warm_sympy() -> None:
    """First calls import modules and build tables; done here, no step pays for them."""
    sympy = import_module("sympy")
    x, y = sympy.symbols("x y")
    sympy.solve(x**2 - 5 * x + 6, x)
    sympy.solve([sympy.Eq(x + y, 3), sympy.Eq(x - y, 1.0)], [x, y])
    sympy.simplify(sympy.sin(x) ** 2 + sympy.cos(x) ** 2 + (x**2 - 1) / (x - 1))
    sympy.integrate(x * sympy.exp(x), (x, 0, 1))
    sympy.sympify("sqrt(2) / 3").evalf()
    str(sympy.Matrix([[1, x], [2, 3]]).det())
