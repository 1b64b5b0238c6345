"""Many steps through a sandbox whose servers are killed, with a watch on what is left behind."""

import asyncio
import os
import random
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from stepmine.sandbox import open_sandbox
from testbed.programs import arithmetic, forked, sympy

MISBEHAVING = [
    ("while True: pass", "timeout"),
    ("import time; time.sleep(60)", "timeout"),
    ("x = [0] * 10**11", "memory"),
    ("x = []\nwhile True: x.append(bytes(10**7))", "memory"),
    ("while True: print('x' * 100)", "too_much_output"),
    ("n = 0\nwhile True: open(str(n := n + 1), 'w').write('x' * 10**7)", "too_much_output"),
    ("import os; os._exit(0)", "killed"),
    ("import os; os.abort()", "killed"),
    ("import ctypes; ctypes.string_at(0)", "killed"),
    ("import sys; sys.exit(0)", "exception"),
    ("input()", "exception"),
    ("import os\nwhile True: os.fork()", "exception"),
    ("import os; os.closerange(0, 100)", "exception"),
    ("def f(): f()\nf()", "exception"),
    ("import builtins; builtins.print = None; open('left', 'w'); 1 / 0", "exception"),
    ("baked = = 3", "syntax_error"),
]


@dataclass
class Report:
    good: int = 0
    misbehaving: int = 0
    kills: int = 0
    wrong: list = field(default_factory=list)
    memory: list = field(default_factory=list)
    """After each tenth of the steps: MB of this process, MB of the largest slim server, servers."""
    left: list = field(default_factory=list)


class Watch:
    """Finds the servers of one worker, by default this process."""

    def __init__(self, worker=None):
        self._worker = worker or os.getpid()
        self._before = self.all()

    def servers(self):
        """Those that were started since this watch began."""
        return [server for server in self.all() if server not in self._before]


class Processes(Watch):
    def all(self):
        return psutil.Process(self._worker).children()

    def pid(self, server):
        return server.pid

    def kill(self, server):
        server.kill()


class Wrapped(Processes):
    """Each server is the child of a `bwrap`."""

    def pid(self, server):
        return server.children()[0].pid

    def kill(self, server):
        for each in server.children():
            each.kill()


class Containers(Watch):
    """On a local engine."""

    def __init__(self, worker=None):
        import docker

        self._api = docker.from_env().api
        super().__init__(worker)

    def all(self):
        from stepmine.sandbox.containers import LABEL

        found = self._api.containers(all=True, filters={"label": LABEL})
        return [c["Id"] for c in found if c["Labels"][LABEL].startswith(f"{self._worker}-")]

    def pid(self, server):
        return self._api.inspect_container(server)["State"]["Pid"] or None

    def kill(self, server):
        self._api.kill(server)


WATCHES = {"process": Processes, "bubblewrap": Wrapped, "docker": Containers}


def survey(fleet, seen):
    """Note every process of the sandbox in `seen`, and measure memory."""
    slim = []
    servers = fleet.servers()
    for server in servers:
        with suppress(psutil.Error, OSError):  # It has just been killed.
            if pid := fleet.pid(server):
                process = psutil.Process(pid)
                seen.update([process, *process.children()])
                if (size := process.memory_info().rss / 2**20) < 40:  # With sympy it is larger.
                    slim.append(size)
    own = psutil.Process().memory_info().rss / 2**20
    return round(own, 1), round(max(slim, default=0), 1), len(servers)


async def stress(spec, steps, kills, sympy_share=0.02):
    chance, report, seen = random.Random(0), Report(), set()
    fleet = WATCHES[spec.backend]()
    numbers = iter(range(1, steps + 1))

    def kill_one():
        survey(fleet, seen)
        with suppress(psutil.Error, OSError, IndexError):
            fleet.kill(random.choice(fleet.servers()))
            report.kills += 1

    async def tree(sandbox):
        for n in numbers:
            if n % 10 == 0:
                source, status = MISBEHAVING[n // 10 % len(MISBEHAVING)]
                execution = await sandbox.run([*arithmetic(n)[0][:2], source])
                report.misbehaving += 1
                right = execution.status == status
            else:
                weights = [0.7, 0.3 - sympy_share, sympy_share]
                program, printed = chance.choices([arithmetic, forked, sympy], weights)[0](n)
                execution = await sandbox.run(program)
                report.good += 1
                right = (execution.status, execution.stdout) == ("ok", printed)
            if not right:
                report.wrong.append((n, execution))
            if n % (steps // (kills + 1)) == 0 and n < steps:
                await asyncio.to_thread(kill_one)
            if n % (steps // 10) == 0:
                report.memory.append(await asyncio.to_thread(survey, fleet, seen))

    async with open_sandbox(spec) as sandbox:
        await asyncio.gather(*(tree(sandbox) for _ in range(min(256, steps // 20))))
    report.left = [*fleet.servers(), *filter(alive, seen)]
    return report


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
