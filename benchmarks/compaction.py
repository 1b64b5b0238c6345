"""What a query costs on a round of many small commits, before and after `stepmine compact`.

The round holds random trees. Each command runs in a process of its own. CPU time is measured on a
local disk, and requests are counted by a real S3-compatible server.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fsspec

from benchmarks.tables import print_table
from testbed.object_store import Bucket, serving_bucket
from testbed.synthetic_workspace import build

_COUNT = ("sql", "SELECT count(*) FROM outcomes", "--format", "csv")


def run(checkout: Path, workspace: Path | str, *command: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak GB of a command of the stepmine in a checkout."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "stepmine", *command, "-w", workspace],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdout=sys.stderr,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"stepmine {command[0]} failed.")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def measure(checkout: Path, workspace: Path, bucket: Bucket, export: bool, most: int) -> list[str]:
    files = [path for path in workspace.rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    row = [f"{len(files):,}", f"{size / 1e9:.2f}", f"{run(checkout, workspace, *_COUNT)[1]:.1f}"]
    if len(files) > most:
        return [*row, *[""] * (1 + export)]
    copy, fs = f"{bucket.uri}/{time.time_ns()}", fsspec.filesystem("s3")
    fs.put(str(workspace), copy, recursive=True, batch_size=4)
    out = str(workspace.with_name("export"))
    for command in [_COUNT, ("export", "sft", "--out", out, "--overwrite")][: 1 + export]:
        before = bucket.requests()
        run(checkout, copy, *command)
        row.append(f"{bucket.requests() - before:,}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=20_000)
    parser.add_argument("--commit-size", type=int, default=37, help="problems in each")
    parser.add_argument("--export", action="store_true", help="count an export's requests too")
    parser.add_argument("--most-uploaded", type=int, default=5000, help="files")
    parser.add_argument("--baseline", type=Path, help="another checkout, to read the small files")
    args = parser.parse_args()
    here, rows = Path(__file__).parents[1], []
    with tempfile.TemporaryDirectory() as scratch, serving_bucket(Path(scratch)) as bucket:
        problems = args.commits * args.commit_size
        workspace = build(Path(scratch, "round"), problems, shard_size=args.commit_size)
        options = (workspace, bucket, args.export, args.most_uploaded)
        if args.baseline:
            rows.append(["Baseline", *measure(args.baseline.absolute(), *options)])
        rows.append(["As committed", *measure(here, *options)])
        seconds, cpu, peak = run(here, workspace, "compact")
        print(f"`compact` took {seconds:.0f} s, {cpu:.0f} CPU-seconds and {peak:.1f} GB.\n")
        rows.append(["Compacted", *measure(here, *options)])
    header = ["Round", "Files", "GB", "Count: CPU-seconds", "Count: requests", "Export: requests"]
    print_table(header[: len(rows[0])], rows)


if __name__ == "__main__":
    main()
