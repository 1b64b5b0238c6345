"""Does a job that is killed again and again end with the tables of one that was left alone?

The driver is killed with SIGKILL at random moments, on the local runner and on Dask in turn. One
Dask worker is killed, the endpoint restarts, and a tenth of all requests fail. After each kill a
compaction starts, and is killed too.
"""

import argparse
import tempfile
from pathlib import Path

from testbed.faults import disturbed, undisturbed
from testbed.rig import all_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=240)
    parser.add_argument("--kills", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        expected = all_rows(undisturbed(Path(scratch, "calm"), args.problems))
        workspace, progress, killed = disturbed(Path(scratch, "rough"), args.problems, args.kills)
        print(f"Problems done after each kill: {progress}")
        print(f"Compactions killed: {killed}")
        actual = all_rows(workspace)
    for table, rows in expected.items():
        print(f"{table}: {len(rows):,} rows, {'equal' if rows == actual[table] else 'DIFFERENT'}")
    raise SystemExit(actual != expected)


if __name__ == "__main__":
    main()
