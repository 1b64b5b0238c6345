"""The script with which a server starts, as `python -c`. It is read as text, never imported.

Its first line of input holds the sources of the `guest` package and the settings. Those modules get
a private copy of the builtins and are removed from sys.modules, so that a step which patches either
cannot change how its result is reported.
"""

import builtins
import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Sources:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=name == "guest")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = dict(vars(builtins))
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def boot() -> None:
    line = b""
    while not line.endswith(b"\n"):
        line += os.read(0, 1 << 20) or sys.exit()
    sources, settings = json.loads(line)
    sys.meta_path.insert(0, Sources(sources))
    server = __import__("guest.server").server
    del sys.meta_path[0]
    for name in sources:
        del sys.modules[name]
    server.main(settings)
    os._exit(0)


if __name__ == "__main__":
    boot()
