"""Running the command as a user does."""

import subprocess
import sys


def cli(*arguments):
    command = [sys.executable, "-m", "stepmine", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)
