"""Finding a format, task or strategy by the name that a job gives it: ours, or the user's own."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from stepmine.schemas.errors import UsageError

T = TypeVar("T")


@dataclass(frozen=True)
class Plugin(Generic[T]):
    """A class that any worker can load. A file travels with it; a module must be installed."""

    module: str
    """A module's name, or a file's path."""
    name: str
    source: bytes | None = field(default=None, repr=False)
    """Set for a file."""
    version: str | None = None
    """For a user's class: its name, and the hash of its file."""
    arguments: tuple[Any, ...] = ()

    def load(self) -> Any:
        """The class, or whatever else has its name."""
        module = _load(self.module, self.source)
        if not hasattr(module, self.name):
            raise LookupError(f"{self.module} defines no {self.name}")
        return getattr(module, self.name)

    def create(self) -> T:
        instance: T = self.load()(*self.arguments)
        return instance


@dataclass(frozen=True)
class Seam(Generic[T]):
    key: str
    """The job's key that names the class."""
    protocol: type
    built_in: Mapping[str, str]
    """For each name, its `module:Class`."""
    fault: Callable[[T], str | None] = lambda _: None
    """What is wrong with the members of a user's class, if anything."""

    def check_name(self, name: str, *also: str) -> None:
        if ":" not in name and name not in (known := [*self.built_in, *also]):
            raise UsageError(
                f"There is no {self.key} {name}. Use {', '.join(known)}, or a class of your own, "
                "as file.py:Class or package.module:Class."
            )

    def find(self, name: str) -> Plugin[T]:
        """A user's code is run here, so that its faults show before any model loads."""
        if name in self.built_in:
            module, _, attribute = self.built_in[name].rpartition(":")
            return Plugin(module, attribute)
        self.check_name(name)
        with loading(self.key, name):
            plugin: Plugin[T] = locate(name)
            instance = plugin.create()
        members = {*vars(self.protocol), *self.protocol.__annotations__}
        if missing := sorted(m for m in members if m[0] != "_" and not hasattr(instance, m)):
            raise UsageError(
                f"{self.key} {name} lacks {', '.join(missing)}. "
                f"Derive it from stepmine.{self.protocol.__name__}, and define what is missing."
            )
        if fault := self.fault(instance):
            raise UsageError(f"{self.key} {name} cannot be used: {fault}.")
        return plugin


def locate(name: str) -> Plugin[Any]:
    """The user's `file.py:name` or `package.module:name`."""
    module, _, attribute = name.rpartition(":")
    source = Path(module).read_bytes() if module.endswith(".py") else None
    text = source or Path(str(_load(module, source).__file__)).read_bytes()
    version = f"{attribute} (sha256 {hashlib.sha256(text).hexdigest()})"
    return Plugin(module, attribute, source, version)


@contextmanager
def loading(key: str, name: str) -> Iterator[None]:
    """Turn whatever the user's code raises into an error that names the job's key and the line."""
    try:
        yield
    except FileNotFoundError as error:
        raise UsageError(
            f"Cannot load {key} {name}: No such file as {error.filename}. "
            "If a stored run names it, put the file back there, or a link to it."
        ) from None
    except Exception as error:
        module = name.rpartition(":")[0]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == module]
        where = f", line {frames[-1].lineno}" if frames else ""
        raise UsageError(
            f"Cannot load {key} {name}{where}: {type(error).__name__}: {error}"
        ) from error


@cache
def _load(module: str, source: bytes | None) -> ModuleType:
    if source is None:
        return import_module(module)
    loaded = ModuleType(f"stepmine_plugin_{hashlib.sha256(source).hexdigest()[:12]}")
    loaded.__file__ = module
    sys.modules[loaded.__name__] = loaded  # Dataclasses look their module up.
    exec(compile(source, module, "exec"), vars(loaded))
    return loaded
