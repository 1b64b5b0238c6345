"""Time and peak memory of `stepmine export`, as on `testbed.synthetic_workspace`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def measure(workspace: str, recipe: str, format: str) -> str:
    """Export in a process of its own, and return a row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        command = ["export", recipe, "-w", workspace, "--format", format, "--out", out]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "stepmine", *command], stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"The export of {recipe} failed.")
        manifest = json.loads((out / "manifest.json").read_text())
    cells = [
        f"`{recipe}`",
        f"`{format}`",
        f"{manifest['funnel']['candidates']:,}",
        f"{sum(split['rows'] for split in manifest['splits'].values()):,}",
        f"{seconds:.0f}",
        f"{usage.ru_utime + usage.ru_stime:.0f}",
        f"{usage.ru_maxrss * 1024 / 1e9:.2f}",
        f"{sum(file['bytes'] for file in manifest['files'].values()) / 1e6:,.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    parser.add_argument("recipes", nargs="*", default=["sft"])
    parser.add_argument("--format", default="trl")
    args = parser.parse_args()
    print("| Recipe | Format | Candidates | Rows | Seconds | CPU seconds | Peak GB | Output MB |")
    print("| --- " * 8 + "|")
    for recipe in args.recipes:
        print(measure(args.workspace, recipe, args.format), flush=True)


if __name__ == "__main__":
    main()
