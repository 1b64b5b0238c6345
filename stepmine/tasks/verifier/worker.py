"""A verifier's process. It is sent its function, then one line of JSON for each call.

It answers each with a line: the score, or the function's traceback.
"""

import json
import os
import pickle
import select
import threading
import traceback
from typing import BinaryIO

from stepmine.tasks.verifier.function import score

_MOST_CHARS = 4000


def main() -> None:
    with open(os.dup(0), "rb") as calls, open(os.dup(1), "wb", buffering=0) as replies:
        os.dup2(os.open(os.devnull, os.O_RDWR), 0)
        os.dup2(0, 1)  # Reward functions often print the solutions that they see.
        threading.Thread(target=_end_with_parent, args=[calls], daemon=True).start()
        function = pickle.load(calls).load()
        replies.write(b"null\n")
        for line in calls:
            try:
                reply: float | str = score(function, json.loads(line))
            except (Exception, SystemExit):
                reply = traceback.format_exc()[-_MOST_CHARS:]
            replies.write(json.dumps(reply).encode() + b"\n")


def _end_with_parent(calls: BinaryIO) -> None:
    hangups = select.poll()
    hangups.register(calls, 0)
    hangups.poll()
    os._exit(0)


if __name__ == "__main__":
    main()
