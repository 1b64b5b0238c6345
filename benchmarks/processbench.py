"""How well a job's models find ProcessBench's first errors, by rollouts and by review.

The job's `run.limit` is the size of the random sample, in problems. A second call resumes.
"""

import argparse
from pathlib import Path

import stepmine
from stepmine.cli import audit, terminal
from stepmine.cli.progress import progress_bar


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="rows with problem, steps, label and answer")
    parser.add_argument("job", help="a job with a policy and a reviewer")
    parser.add_argument("--set", action="append", default=[], help="override a key of the job")
    parser.add_argument("--workspace", "-w", default="runs/processbench")
    parser.add_argument("--only", choices=["label", "review"], help="if one model fits at a time")
    args = parser.parse_args()

    terminal.show_logs()
    name = args.file.stem.removeprefix("processbench_")
    columns = {"solution": "steps", "first_error": "label"}
    stepmine.import_solutions(
        args.file, format="prose", name=name, workspace=args.workspace, **columns
    )
    where = {"run": f"solutions-{name}", "workspace": args.workspace}
    overrides = [*args.set, "review.solutions=all"]
    for command in [args.only] if args.only else ["label", "review"]:
        with progress_bar(command.title(), None) as on_progress:
            run = getattr(stepmine, command)
            summary = run(args.job, overrides=overrides, on_progress=on_progress, **where)
        if summary.failed:
            raise SystemExit(f"{summary.failed} problems failed in {command}. Run this again.")
    audit.show(stepmine.audit(**where), args.workspace)


if __name__ == "__main__":
    try:
        main()
    except stepmine.StepmineError as error:
        raise SystemExit(f"Error: {error}") from None
