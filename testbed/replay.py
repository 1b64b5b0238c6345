"""Run every stored trajectory again, as one program, and compare with its stored output."""

import argparse
import asyncio
import re

import stepmine
from stepmine.formats import markers
from stepmine.formats.rstar import Rstar
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.records import Action

_BLOCK = re.compile(
    rf"(.*?{markers.END_OF_CODE})\n{markers.OUTPUT}(.*?){markers.END_OF_OUTPUT}\n", re.S
)


async def replay(workspace) -> tuple[int, list[str]]:
    """How many trajectories there are, and the text of each that prints something else."""
    texts = stepmine.sql("SELECT text FROM trajectories", workspace=workspace)["text"].to_pylist()
    async with open_sandbox(SandboxSpec()) as sandbox:

        async def agrees(text: str) -> bool:
            blocks = _BLOCK.findall(text)
            for count, (_, output) in enumerate(blocks, start=1):
                result = await sandbox.run(
                    [Rstar().read(Action.RUN, block).code for block, _ in blocks[:count]]
                )
                if result.status != "ok" or result.stdout.strip() != output:
                    return False
            return bool(blocks)

        verdicts = await asyncio.gather(*map(agrees, texts))
    return len(texts), [text for text, good in zip(texts, verdicts, strict=True) if not good]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    count, different = asyncio.run(replay(parser.parse_args().workspace))
    print(f"{count - len(different)} of {count} trajectories print their stored output.")
    for text in different:
        print(ascii(text))
    raise SystemExit(bool(different))


if __name__ == "__main__":
    main()
