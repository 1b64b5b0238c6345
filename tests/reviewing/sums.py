"""Solutions whose wrong steps say so, and a critic on loopback that finds them."""

import json
import re

import stepmine
from testbed.chat_server import ChatServer
from testbed.completions_server import MODEL, on_a_thread

RUN = "solutions-sums"
SOLUTIONS = {
    "What is 3 plus 4?": [
        ["Take 3.", "Add 4.", "It is \\boxed{7}."],
        ["Take 3.", "Add 4.", "So \\boxed{7}."],
        ["Take 3.", "Oops, add 5.", "Check.", "It is \\boxed{8}."],
        ["Take 3.", "Oops, add 5.", "So \\boxed{8}."],
        ["Oops, take 2.", "Add 5.", "By luck \\boxed{7}."],
    ],
    "What is 2 plus 5?": [
        ["<think>Oops? No.</think>", "Take 2.", "Add 5.", "It is \\boxed{7}."],
        ["<think>Hm.</think>", "Take 2.", "Oops, add 6.", "It is \\boxed{8}."],
    ],
}


def imported(folder, solutions, first_error="label"):
    """By default each has the given first error that the critic below finds."""
    rows = [
        {"question": question, "answer": "7", "steps": steps, "label": first_oops(steps)}
        for question, own in solutions.items()
        for steps in own
    ]
    (file := folder / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = {"solution": "steps", "format": "prose", "name": "sums", "first_error": first_error}
    stepmine.import_solutions(file, workspace=folder / "workspace", **options)
    return folder / "workspace"


def first_oops(steps):
    return next((i for i, step in enumerate(steps) if "Oops," in step), -1)


def parts(body):
    return re.findall(r"^Part \d+:\n((?:>.*\n)+)", body["messages"][-1]["content"], re.MULTILINE)


def finds_oops(written, seed, body):
    error = first_oops(parts(body))
    return f"I have read it.\nFirst wrong part: {'none' if error < 0 else error + 1}"


def critic(write=finds_oops, **quirks):
    return on_a_thread(ChatServer(write, **quirks))


def job(server, solutions="all", **reviewer):
    reviewer |= {"backend": "server", "url": server.url, "model": MODEL}
    return {"reviewer": reviewer, "review": {"solutions": solutions}}


def rows(workspace, query):
    return [tuple(row.values()) for row in stepmine.sql(query, workspace=workspace).to_pylist()]
