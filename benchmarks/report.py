"""Time, peak memory and size of `stepmine report`, as on `testbed.synthetic_workspace`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to the command.")
    parser.add_argument("workspace")
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "report.html")
        command = ["report", "-w", args.workspace, "--out", out, *options]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "stepmine", *command], stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit("The report failed.")
        size = out.stat().st_size
    print("| Seconds | CPU seconds | Peak GB | File MB |\n| --- | --- | --- | --- |")
    print(
        f"| {seconds:.0f} | {usage.ru_utime + usage.ru_stime:.0f} "
        f"| {usage.ru_maxrss * 1024 / 1e9:.2f} | {size / 1e6:.1f} |"
    )


if __name__ == "__main__":
    main()
