"""The server's loop: one line of JSON in, a program's steps; one line of JSON out, its result.

No step ever runs in this process, and no runner keeps its descriptors.
"""

import gc
import json
import os
import select
import sys
import warnings
from contextlib import suppress
from typing import Any, BinaryIO

from . import digests, libraries, scratch
from .confinement import Confinement
from .purity import is_pure
from .runner import Runner
from .settings import GuestFault, Settings
from .snapshots import Snapshots
from .watch import Reply

_IDLE_SECONDS = 900
"""An idle server exits after this long, in case its host vanished without hanging up."""

_SELF_TEST = "import bisect, colorsys, unicodedata; open('file', 'w').close()"
"""Checks that imports and the scratch space work under confinement, so no step takes the blame."""


def main(fields: dict[str, Any]) -> None:
    """Serve until the host hangs up. A fault is the server's last reply."""
    settings, home = Settings(**fields), os.getcwd()
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        null = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(null, fd)
        try:
            _serve(settings, requests, replies)
        except (EOFError, ConnectionError):
            pass
        except GuestFault as fault:
            _send(replies, {"fault": str(fault)})
        except Exception:
            from traceback import format_exc  # Not at the top: a smaller server forks faster.

            _send(replies, {"fault": format_exc().strip()})
        finally:
            scratch.clear()
            with suppress(OSError):  # In a container it is a mount point.
                os.rmdir(home)


def _serve(settings: Settings, requests: BinaryIO, replies: BinaryIO) -> None:
    sys.argv = ["<step>"]
    gc.disable()
    digests.record_libraries(libraries.load(settings), settings.packages)
    libraries.seed()
    warnings.simplefilter("ignore", SyntaxWarning)
    confinement = Confinement(settings)
    # Frozen objects are left alone by a child's collector, so their pages are not copied.
    gc.collect()
    gc.freeze()
    gc.enable()

    host = requests.fileno()
    single = Runner(settings, confinement, host, reusable=False)
    reusable = Runner(settings, confinement, host, reusable=True)
    snapshots = Snapshots(settings, confinement, host)
    try:
        ready = single.run([_SELF_TEST])
        if ready["status"] != "ok":
            raise GuestFault(f"its self-test failed with {ready['error']}")
        _send(replies, ready)
        while select.select([host], [], [], _IDLE_SECONDS)[0] and (line := requests.readline()):
            steps, costly = json.loads(line)
            reply = snapshots.run(steps, costly) if costly else None
            _send(replies, reply or (reusable if is_pure(steps) else single).run(steps))
    finally:
        snapshots.close()
        reusable.close()


def _send(replies: BinaryIO, reply: Reply) -> None:
    replies.write(json.dumps(reply).encode() + b"\n")
    replies.flush()
