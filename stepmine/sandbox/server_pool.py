"""The fork servers of one sandbox: started when first needed, and replaced when they fail."""

import logging
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from stepmine.sandbox.guest.settings import Settings
from stepmine.sandbox.packages import Packages
from stepmine.sandbox.server import Backend, Server, ServerFault
from stepmine.schemas.errors import SandboxUnavailable
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.records import Execution, Status

log = logging.getLogger(__name__)

_RETRIES = 7
"""With their pauses, about 15 s: enough for a Docker engine to restart."""
_MOST_PREFIXES = 4096
_HOME_SECONDS = 2.0
"""How long a program waits for the busy server that has a snapshot of its first steps."""
_NUMERIC = re.compile("numpy|scipy")
_ALL_BUILT_IN = ("sympy", "numpy", "scipy")


class Preload(NamedTuple):
    """What a server imports before it forks."""

    built_in: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


def _import_pattern(modules: set[str]) -> re.Pattern[str] | None:
    """Matches a line that imports any of the modules. The name alone may be a word, as `six` is."""
    if not modules:
        return None
    names = "|".join(map(re.escape, modules))
    return re.compile(rf"\b(from\s+|(import|import_module|__import__)\b.*\b)({names})\b")


class ServerPool:
    """Thread-safe. A server runs one caller's program at a time."""

    def __init__(self, spec: SandboxSpec, backend: Backend, packages: Packages) -> None:
        self._spec, self._backend = spec, backend
        # A package may import numpy at any time, and numpy is seeded only if it is preloaded.
        self._with_packages = Preload(_ALL_BUILT_IN, tuple(packages.imports))
        self._package_import = _import_pattern(packages.module_names())
        self._lock = threading.Condition()
        self._idle: defaultdict[Preload, list[Server]] = defaultdict(list)
        self._servers: dict[Server, Preload] = {}
        self._closed = threading.Event()
        self._homes: dict[int, Server | None] = {}
        """By the hash of each costly prefix, the server that may hold a snapshot of it."""
        self._awaited: list[Server] = []

    def check(self) -> None:
        """Start the first servers, so that a sandbox that cannot work says so at once."""
        try:
            self._idle[Preload()].append(self._start(Preload()))
        except ServerFault as fault:
            raise self._unavailable("cannot start", fault) from fault
        if self._package_import:
            try:
                self._idle[self._with_packages].append(self._start(self._with_packages))
            except ServerFault as fault:
                raise SandboxUnavailable(
                    f"The {self._spec.backend} sandbox cannot load sandbox.packages: {fault}.\n"
                    "List any other library that it needs there too. If you set sandbox.image, "
                    "install them all in that image."
                ) from fault

    def run(self, steps: Sequence[str], on_slow: Callable[[], None]) -> Execution:
        """Raises SandboxUnavailable after faults on several fresh servers in a row."""
        try:
            execution = self._attempt(steps, on_slow, fresh=False)
            if execution.status is Status.KILLED:
                # Something outside may have killed it. If the step is to blame, it dies again.
                execution = self._attempt(steps, on_slow, fresh=False)
            return execution
        except ServerFault as fault:
            log.debug("Replacing a sandbox server: %s", fault)
        retrying = Retrying(
            retry=retry_if_exception_type(ServerFault),
            stop=stop_after_attempt(_RETRIES),
            wait=wait_exponential(multiplier=0.25),
            sleep=self._pause,
            reraise=True,
        )
        try:
            return retrying(self._attempt, steps, on_slow, fresh=True)
        except ServerFault as fault:
            raise self._unavailable("keeps failing", fault) from fault

    def close(self) -> None:
        """End idle servers, and interrupt busy ones, which their callers then end."""
        with self._lock:
            self._closed.set()
            idle = [server for servers in self._idle.values() for server in servers]
            self._idle.clear()
            for server in self._servers:
                server.channel.interrupt()
        for server in idle:
            self._discard(server)

    def _preload(self, steps: Sequence[str]) -> Preload:
        """The fewest libraries that cover a program's imports. A smaller server forks faster."""
        text = "\n".join(steps)
        if self._package_import and self._package_import.search(text):
            return self._with_packages
        if _NUMERIC.search(text):
            return Preload(_ALL_BUILT_IN)
        return Preload(("sympy",) if "sympy" in text or "mpmath" in text else ())

    def _attempt(self, steps: Sequence[str], on_slow: Callable[[], None], fresh: bool) -> Execution:
        preload = self._preload(steps)
        with self._lock:
            costly = self._costly_steps(steps)
            home = self._homes[hash(tuple(steps[:costly]))] if costly else None
            home = home if home and self._servers.get(home) == preload else None
            server = None if fresh else self._take(self._idle[preload], home)
        server = server or self._start(preload)
        try:
            with self._lock:
                self._remember(steps[:costly], server)
            answer = server.run(steps, costly, on_slow)
            with self._lock:
                self._check_open()
                if answer.costly > costly:
                    self._remember(steps[: answer.costly], None)
                self._idle[preload].append(server)
                self._lock.notify_all()
        except BaseException:
            self._discard(server)
            raise
        return answer.execution

    def _costly_steps(self, steps: Sequence[str]) -> int:
        """The length of a program's longest prefix that ends in a step known to take long."""
        lengths = range(len(steps) - 1, 0, -1) if self._homes else ()
        return next((n for n in lengths if hash(tuple(steps[:n])) in self._homes), 0)

    def _remember(self, prefix: Sequence[str], home: Server | None) -> None:
        if prefix:
            known = self._homes.pop(key := hash(tuple(prefix)), None)
            self._homes[key] = home or known
            if len(self._homes) > _MOST_PREFIXES:
                del self._homes[next(iter(self._homes))]

    def _take(self, idle: list[Server], home: Server | None) -> Server | None:
        """An idle server, if there is one. A prefix's home is worth a short wait."""
        if home:
            self._awaited.append(home)
            self._lock.wait_for(lambda: home in idle, _HOME_SECONDS)
            self._awaited.remove(home)
            if home in idle:
                idle.remove(home)
                return home
        server = next((each for each in reversed(idle) if each not in self._awaited), None)
        if server:
            idle.remove(server)
        return server

    def _start(self, preload: Preload) -> Server:
        self._check_open()
        spec, backend = self._spec, self._backend
        settings = Settings(
            timeout_seconds=spec.timeout_seconds,
            memory_mb=spec.memory_mb,
            max_output_bytes=spec.max_output_bytes,
            preload=list(preload.built_in),
            packages=list(preload.packages),
            host_files=backend.host_files,
            contained=backend.contained,
        )
        server = Server(backend.launch(), settings)
        try:
            with self._lock:
                self._check_open()
                self._servers[server] = preload
            server.start()
        except BaseException:
            self._discard(server)
            raise
        return server

    def _discard(self, server: Server) -> None:
        with self._lock:
            self._servers.pop(server, None)
        server.channel.close()

    def _pause(self, seconds: float) -> None:
        self._closed.wait(seconds)

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise SandboxUnavailable("The sandbox is closed.")

    def _unavailable(self, what: str, fault: ServerFault) -> SandboxUnavailable:
        return SandboxUnavailable(
            f"The {self._spec.backend} sandbox {what}: {fault}.\n{self._backend.remedy}"
        )
