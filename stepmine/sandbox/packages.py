"""Finds the libraries of `sandbox.packages` among those that are installed beside stepmine."""

import inspect
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec

BUILT_IN = ("sympy", "mpmath", "numpy", "scipy")
"""The libraries that every sandbox has."""


@dataclass(frozen=True)
class Library:
    """What one distribution has installed."""

    name: str
    version: Version
    requirements: list[Requirement]
    modules: dict[str, str]
    """The file of each outermost module, by name: `six`, `pandas`, `google.protobuf`."""
    paths: list[str]
    """Its files and folders. A folder that libraries share, such as `google`, is not one."""
    metadata_folder: str


@dataclass(frozen=True)
class Packages:
    """What a job's `sandbox.packages` stand for."""

    imports: list[str]
    """The modules to import before forking."""
    listed: list[Library]
    libraries: list[Library]
    """The listed libraries, and all that they depend on."""

    def module_names(self) -> set[str]:
        """The names by which a program could import any of them."""
        names = {module.partition(".")[0] for each in self.libraries for module in each.modules}
        return names.difference(BUILT_IN) | {module.partition(".")[0] for module in self.imports}


def find_packages(spec: SandboxSpec) -> Packages:
    """Raises SandboxUnavailable for a library that is not installed, or not in a usable way."""
    imports: list[str] = []
    listed: list[Library] = []
    for name in spec.packages:
        if name in BUILT_IN or name.partition(".")[0] in sys.stdlib_module_names:
            continue
        if found := _by_pip_name(name):
            imports += _main_modules(found)
            listed.append(found)
        elif providers := _by_import_name(name):
            imports.append(name)
            listed += providers
        elif spec.backend == "docker" and spec.image:
            imports.append(name.replace("-", "_"))  # The user's image alone may have it.
        else:
            raise SandboxUnavailable(
                f"sandbox.packages lists {name}, which is not installed for {sys.executable}.\n"
                "Check the spelling, or install the library there with pip."
            )
    return Packages(sorted(set(imports)), listed, _with_dependencies(listed))


def _by_pip_name(name: str) -> Library | None:
    try:
        return _library(metadata.distribution(name))
    except metadata.PackageNotFoundError:
        return None
    except ValueError as error:
        raise SandboxUnavailable(
            f"sandbox.packages needs {name}, whose metadata is not valid: {error}\n"
            "Install another version of it."
        ) from error


def _by_import_name(name: str) -> list[Library]:
    """The libraries that hold the module, or, if it is a namespace, a part of it."""
    owners = metadata.packages_distributions().get(name.partition(".")[0], [])
    return [
        library
        for library in filter(None, map(_by_pip_name, owners))
        if any(_within(name, module) or _within(module, name) for module in library.modules)
    ]


def _within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def _main_modules(library: Library) -> list[str]:
    """The module that is named as the library is, or else all of its public ones."""
    public = [
        module
        for module in library.modules
        if all(part.isidentifier() and not part.startswith("_") for part in module.split("."))
    ]
    return [module for module in public if canonicalize_name(module) == library.name] or public


def _with_dependencies(listed: Iterable[Library]) -> list[Library]:
    """A dependency that is not installed is left out. If it is needed, an import will say so."""
    found: dict[str, Library] = {}
    seen: set[tuple[str, str]] = set()
    waiting = [(library, "") for library in listed]
    while waiting:
        library, extra = waiting.pop()
        if (library.name, extra) in seen:
            continue
        seen.add((library.name, extra))
        found[library.name] = library
        for required in library.requirements:
            if required.marker and not required.marker.evaluate({"extra": extra}):
                continue
            name = canonicalize_name(required.name)
            if dependency := found.get(name) or _by_pip_name(name):
                waiting += [(dependency, each) for each in ("", *required.extras)]
    return [found[name] for name in sorted(found)]


def _library(distribution: metadata.Distribution) -> Library:
    """Raises ValueError for a name or version that pip could read as an option or a URL."""
    name = canonicalize_name(distribution.name or "", validate=True)
    version = Version(distribution.version or "")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not distribution.read_text("RECORD") or origin.get("dir_info", {}).get("editable"):
        raise SandboxUnavailable(
            f"sandbox.packages needs {name}, whose installation does not list its files.\n"
            "Install it again with pip, and without --editable."
        )
    site = Path(str(distribution.locate_file(""))).absolute()
    entries = _outermost([file.parts for file in distribution.files or ()])
    modules, metadata_folder = {}, ""
    for *parents, last in entries:
        path = site.joinpath(*parents, last)
        if last.endswith(".dist-info"):
            metadata_folder = str(path)
        elif (path / "__init__.py").exists():
            modules[".".join([*parents, last])] = str(path / "__init__.py")
        elif (module := inspect.getmodulename(last)) and "__pycache__" not in parents:
            # Like Python, prefer a compiled extension to the source beside it.
            dotted = ".".join([*parents, module])
            if dotted not in modules or not last.endswith((".py", ".pyc")):
                modules[dotted] = str(path)
    paths = [str(site.joinpath(*entry)) for entry in entries]
    requirements = [Requirement(line) for line in distribution.requires or ()]
    return Library(name, version, requirements, modules, paths, metadata_folder)


def _outermost(files: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Replace each file by the outermost folder around it that is the library's alone, if any.

    Those are its packages, and top folders such as `numpy.libs` and `numpy-2.0.dist-info`. Files
    that were installed elsewhere, such as its commands, are left out.
    """
    files = [parts for parts in files if ".." not in parts and parts[0] != "/"]
    own = {parts[:-1] for parts in files if parts[1:] and parts[-1] == "__init__.py"}
    own |= {parts[:1] for parts in files if "." in parts[0]}
    entries = set()
    for parts in files:
        folders = (parts[:length] for length in range(1, len(parts)))
        entries.add(next((folder for folder in folders if folder in own), parts))
    return sorted(entries)
