"""Loads libraries before the first fork, and seeds their random generators."""

import _random
import os
import re
import site
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import Any

from .settings import GuestFault, HostFiles, Settings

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

    def __init__(self, files: HostFiles) -> None:
        self._modules, self._metadata = files["modules"], files["metadata"]

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name in self._modules:
            return spec_from_file_location(name, self._modules[name])
        if any(module.startswith(f"{name}.") for module in self._modules):
            # A namespace. It gets no folder to search, since other libraries may share that.
            return ModuleSpec(name, None, is_package=True)
        return None

    def find_distributions(self, context: Any) -> list[Any]:
        """Serve `importlib.metadata`, from which many libraries read their own version."""
        from importlib.metadata import Distribution  # Not at the top: it is slow to import.

        wanted = context.name and re.sub(r"[-_.]+", "-", context.name).lower()
        return [
            Distribution.at(folder)
            for name, folder in self._metadata.items()
            if not wanted or name == wanted
        ]


def load(settings: Settings) -> list[str]:
    """Import and warm up the libraries. Return the names of the built-in ones that it loaded."""
    sys.meta_path.append(_Packages(settings.host_files))
    site.setquit()
    site.sethelper()
    _replace_entropy()
    names = [*_ALWAYS, *settings.preload]
    if "scipy" in names:
        names += [f"scipy.{part}" for part in _SCIPY]
    _import(names)
    if "sympy" in names:
        _warm_sympy()
    if "numpy" in names:
        vars(import_module("numpy.random.bit_generator"))["randbits"] = _entropy.getrandbits
    seed()
    _import(settings.packages)
    sys.stdout.flush()  # Or else what an import printed would be in every step's output.
    seed()
    return names


def _import(names: list[str]) -> None:
    for name in names:
        try:
            import_module(name)
        except (Exception, SystemExit) as error:
            raise GuestFault(f"{name} cannot be imported in the sandbox: {error!r}") from error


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
