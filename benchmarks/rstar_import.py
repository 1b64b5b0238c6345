"""Speed of `import_rstar`, on trees that the simulated policy writes in rStar's format."""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import stepmine
from stepmine.formats import markers
from stepmine.formats.rstar import Rstar
from stepmine.schemas.records import SampleRequest
from testbed.simulation.policy import complete
from testbed.simulation.world import make_problems, progress, split

_CRASHES = ("check(answer)", "print(1 / 0)", "print(\n")


def record(question: str, rollouts: int, candidates: int) -> dict[str, dict[str, str]]:
    """Random descents that expand each step in full, and pass by the ones that crash."""
    rng, puzzle = random.Random(question), split(question)[0]
    texts = {"0": ""}
    for _ in range(rollouts):
        tag, solution = "0", ""
        while markers.END_OF_ANSWER not in solution:
            children = [f"{tag}.{index + 1}" for index in range(candidates)]
            if children[0] not in texts:
                request = SampleRequest(question + solution, rng.getrandbits(60), 512, candidates)
                for child, step in zip(children, complete(request), strict=True):
                    texts[child] = (
                        ("\n" if solution else Rstar.opening) + step.text + (step.stop or "")
                    )
                    if step.stop == markers.END_OF_CODE:
                        value = progress(puzzle, solution).value
                        texts[child] += f"\n{markers.OUTPUT}{value}{markers.END_OF_OUTPUT}"
            sound = [
                child
                for child in children
                if texts[child].endswith(">") and not any(c in texts[child] for c in _CRASHES)
            ]
            if not sound:
                break
            tag = rng.choice(sound)
            solution += texts[tag]
    return {tag: {"text": text} for tag, text in texts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trees.jsonl")
        lines = (p | {"rstar": record(p["question"], 16, 8)} for p in make_problems(args.trees, 0))
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        start = time.perf_counter()
        result = stepmine.import_rstar(file, workspace=Path(folder, "w"), sandbox="process")
        seconds = time.perf_counter() - start
    print("| Trees | Steps | Cut off | Outputs changed | Seconds | Steps a second |")
    print("| --- " * 6 + "|")
    print(
        f"| {result.added} | {result.steps:,} | {result.steps_cut_off:,} "
        f"| {result.outputs_changed:,} | {seconds:.0f} | {result.steps / seconds:,.0f} |"
    )


if __name__ == "__main__":
    main()
