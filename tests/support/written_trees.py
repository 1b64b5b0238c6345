"""Rounds whose one tree is written out by hand, to put chosen text in every place."""

import json

import stepmine
from stepmine.labeling.rows import done_rows, failed_rows
from stepmine.problems.identity import problem_id
from stepmine.schemas.records import Action, Problem, Status, Verdict
from stepmine.search.tree import Node, Tree
from stepmine.store.attempts import commit, to_tables
from stepmine.store.workspace import Workspace


def fork(text):
    """A right way, a wrong way and a dropped step, each of which holds `text`."""
    tree = Tree()
    for answer, verdict in (("1", Verdict.CORRECT), (text, Verdict.WRONG)):
        code = (
            f"<code>\nprint({answer!r})\n# {text}\n<end_of_code>\n<output>{text}<end_of_output>\n"
        )
        run = tree.add(tree.root, Node(Action.RUN, code, stdout=text, generated_tokens=9))
        words = f"<answer>{text}<end_of_answer>"
        leaf = tree.add(run, Node(Action.ANSWER, words, terminal=True, answer=answer))
        leaf.verdict, leaf.printed_verdict, leaf.printed_agrees = verdict, verdict, True
        tree.backpropagate(leaf, leaf.reward)
    tree.add(tree.root, Node(Action.STEP, text, Status.EXCEPTION, error=text))
    return tree


def write_round(folder, text, *, run="round-1"):
    """A workspace with a tree for the question `text`, and a problem that failed with `text`."""
    file, workspace = folder / "problems.jsonl", folder / "workspace"
    problems = [Problem(problem_id(each), each, ("1",)) for each in (text, "Another question?")]
    rows = ({"question": each.question, "answer": "1", "source": text} for each in problems)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    stepmine.import_problems(file, workspace=workspace)
    store = Workspace.open(workspace)
    commit(store, 1, to_tables(done_rows(run, problems[0], fork(text), 0)))
    commit(store, 1, to_tables(failed_rows(run, problems[1], text)))
    return workspace
