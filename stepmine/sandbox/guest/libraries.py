"""Loads libraries before the first fork, and seeds their random generators."""

import _random
import os
import site
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from .settings import GuestFault, Settings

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

_entropy = _random.Random(1)


class _Packages:
    """An import finder for the listed packages, and for no other that is installed beside them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._folders:
            return None
        source = os.path.join(self._folders[name], "__init__.py")
        return spec_from_file_location(name, source)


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
            raise GuestFault(f"{name} cannot be imported in the sandbox: {error}") from error
    if "sympy" in names:
        _warm_sympy()
    if "numpy" in names:
        vars(import_module("numpy.random.bit_generator"))["randbits"] = _entropy.getrandbits
    seed()
    return names


def seed() -> None:
    """Put every generator in the state in which each program finds it, on any server."""
    _entropy.seed(1)
    for name in ("random", "numpy.random"):
        if name in sys.modules:
            sys.modules[name].seed(0)


def _replace_entropy() -> None:
    """Import `random` so that a fork does not reseed it, and `Random()` gets a repeatable seed."""
    register_at_fork = os.register_at_fork
    vars(os)["register_at_fork"] = lambda **_: None
    sys.modules.pop("random", None)  # An image's site hooks may have loaded it.
    random: Any = import_module("random")
    os.register_at_fork = register_at_fork
    seed_with = random.Random.seed

    def seed(self: object, a: object = None, version: int = 2) -> None:
        seed_with(self, _entropy.getrandbits(64) if a is None else a, version)

    random.Random.seed = seed
    random.seed = random._inst.seed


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
