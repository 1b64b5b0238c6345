"""Does strong models' recorded code print the same again, and how many right solutions are kept?

    python -m benchmarks.recorded_solutions tora_code_34b_gsm8k.jsonl code fenced
    python -m benchmarks.recorded_solutions mathcoder_l70b_mathematics.jsonl debug_result fenced

It imports the file, and prints the first changed output of each solution that has one.
"""

import argparse
import tempfile
import time
from pathlib import Path

import stepmine
from stepmine.cli.terminal import share

CHANGED = "SELECT row, recorded_output, new_output FROM solutions WHERE NOT replays ORDER BY row"
RIGHT = """
SELECT count(*), count(*) FILTER (NOT replays) FROM (
    SELECT bool_and(replays) AS replays FROM solutions WHERE verdict = 'correct'
    GROUP BY problem_id, leaf_id)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("column")
    parser.add_argument("format")
    parser.add_argument("--workspace", type=Path, help="Keep the results in this new folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace, start = options.workspace or Path(folder, "workspace"), time.monotonic()
        result = stepmine.import_solutions(
            options.file,
            solution=options.column,
            format=options.format,
            name="recorded",
            workspace=workspace,
        )
        print(f"Imported {result.added:,} solutions in {time.monotonic() - start:.0f} s")
        print(f"Verdicts: {result.verdicts}; skipped: {result.skipped}; dropped: {result.dropped}")
        print(f"Cells that print what was recorded: {share(result.cells_replayed, result.cells)}")
        with stepmine.connect(workspace=workspace) as connection:
            for row, recorded, now in connection.sql(CHANGED).fetchall():
                print(f"  row {row}: {(recorded or '')[-70:]!r}, now {now[-70:]!r}")
            ((right, changed),) = connection.sql(RIGHT).fetchall()
        funnel = stepmine.funnel("sft", workspace=workspace)
    print(f"Distinct right solutions that `sft` keeps: {share(funnel.kept, right)}")
    drops = {"does_not_replay": changed} | {drop.reason: drop.rows for drop in funnel.drops}
    for reason, count in drops.items():
        if count and reason != "not_correct":
            print(f"  {count:>6,} {reason}")


if __name__ == "__main__":
    main()
