"""Do strong models' recorded solutions pass through `generate` whole, with true outputs?

    python -m benchmarks.replay fenced tora_code_34b_gsm8k.jsonl
    python -m benchmarks.replay tool_calls ns_tools_rollouts.jsonl

A server on loopback plays each solution back as it was written, but with every output falsified,
and with no regard for stop strings. The files are ToRA's predictions and NeMo Gym's rollouts.
"""

import argparse
import json
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import stepmine
from stepmine.formats import FORMATS
from stepmine.schemas.records import Action
from testbed.chat_server import ChatServer, shown
from testbed.completions_server import on_a_thread

FALSE = "FALSIFIED-OUTPUT"
OUTPUT = re.compile(r"```output\n(.*?)\n?```\n?", re.DOTALL)


@dataclass
class Recording:
    question: str
    gold: str
    turns: list
    """What the model writes when it has been shown 0, 1, 2... outputs."""
    outputs: list[str]


def tora(row: dict) -> Recording:
    parts = OUTPUT.split(row["code"][0])
    texts, fence = parts[::2], f"```output\n{FALSE}\n```\n"
    turns = [fence.join(texts[start:]) for start in range(len(texts))]
    return Recording(row["question"], row["gt"], turns, parts[1::2])


def nemo_gym(row: dict) -> Recording:
    """Calls alternate between those that a server has parsed, and those left in the text."""
    turns, outputs, words = [], [], ""
    for item in row["response"]["output"]:
        if item["type"] == "function_call_output":
            outputs.append(item["output"])
        elif item["type"] != "function_call":
            words += "".join(part["text"] for part in item.get("content") or item["summary"])
        elif len(turns) % 2:
            call = json.dumps({"name": item["name"], "arguments": json.loads(item["arguments"])})
            result = f"<tool_response>\n{FALSE}\n</tool_response>"
            turns.append(f"{words}\n<tool_call>\n{call}\n</tool_call>\n{result}")
            words = ""
        else:
            turns.append({"content": words, "tool_calls": [{"id": "a", "function": item}]})
            words = ""
    return Recording(row["question"], row["expected_answer"], [*turns, words], outputs)


READERS: dict[str, Callable[[dict], Recording]] = {"fenced": tora, "tool_calls": nemo_gym}


def squeezed(text: str) -> str:
    return "".join(text.split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("format", choices=READERS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--workspace", type=Path, help="Keep the results here.")
    options = parser.parse_args()
    rows = map(json.loads, options.file.read_text("utf-8").splitlines())
    recordings = {squeezed(each.question): each for each in map(READERS[options.format], rows)}

    def write(written, seed, body):
        turns = recordings[squeezed(body["messages"][0]["content"])].turns
        count = len(shown(written, body))
        return turns[count] if count < len(turns) else ""

    with tempfile.TemporaryDirectory() as folder, on_a_thread(ChatServer(write)) as server:
        workspace, problems = options.workspace or Path(folder, "w"), Path(folder, "rows.jsonl")
        lines = (
            json.dumps({"question": r.question, "answer": r.gold}) for r in recordings.values()
        )
        problems.write_text("\n".join(lines))
        policy = server.model | {"format": options.format, "api": "chat", "prompt": "question"}
        job = {"policy": policy, "search": {"rollouts": 1, "candidates": 1}}
        job["sandbox"] = {"timeout_seconds": 120 if options.format == "tool_calls" else 10}
        summary = stepmine.generate(job, workspace=workspace, problems=problems)
        report(workspace, options.format, recordings, summary, len(server.searches))


def report(workspace: Path, format: str, recordings: dict, summary, requests: int) -> None:
    with stepmine.connect(workspace=workspace) as connection:

        def query(sql: str) -> list[tuple]:
            return connection.sql(sql).fetchall()

        ((false,),) = query(f"SELECT count(*) FROM nodes WHERE contains(text, '{FALSE}')")
        ((kept,),) = query("SELECT count(*) FROM sft")
        cells = query(
            "SELECT question, list(text ORDER BY node_id) FROM nodes "
            "JOIN problems USING (problem_id) WHERE action = 'cell' AND status = 'ok' GROUP BY ALL"
        )
        verdicts = query("SELECT verdict, count(*) FROM trajectories GROUP BY ALL ORDER BY ALL")
        dropped = query("SELECT status, count(*) FROM nodes WHERE status <> 'ok' GROUP BY ALL")
    read = FORMATS.find(format).create().read
    same = sum(
        squeezed(read(Action.CELL, text).output) == squeezed(output)
        for question, texts in cells
        for text, output in zip(texts, recordings[squeezed(question)].outputs, strict=False)
    )
    total, recorded = len(recordings), sum(len(each.outputs) for each in recordings.values())
    print(
        f"Solved {summary.solved:,} of {total:,} ({summary.solved / total:.1%}); sft keeps {kept:,}"
    )
    print(f"Verdicts: {dict(verdicts)}; dropped steps: {dict(dropped)}; failed: {summary.failed}")
    print(f"Cells that print what was recorded: {same:,} of {recorded:,}")
    print(f"Stored steps with a falsified output: {false}; requests: {requests:,}")


if __name__ == "__main__":
    main()
