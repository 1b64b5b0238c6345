"""Workspaces of trees made by hand or at random, stored as the pipeline stores them."""

import json
import random
from dataclasses import dataclass

import stepmine
from stepmine.formats.rstar import Rstar
from stepmine.labeling.rows import done_rows
from stepmine.problems.identity import problem_id
from stepmine.schemas.records import Action, Problem, Verdict
from stepmine.search.tree import Tree
from stepmine.store.attempts import commit, concatenate, to_tables
from stepmine.store.workspace import Workspace
from testbed.nodes import rstar_node

GOLD = "7"
STEPS = ["x = {} + 1", "x = {} + 1  # again", "x = {} * 5", "x = {}"]
VERDICTS = {GOLD: "correct", "?": "undecided", "slow": "timeout", None: "no_answer"}
CORROBORATED = set()
"""The leaves of random trees that are taken for corroborated."""


def verdict(answer):
    return Verdict(VERDICTS.get(answer, "wrong"))


def roll_out(tree, steps, answer, printed=...):
    """End a rollout after these lines of code. With `answer=...` it is a dead end."""
    printed = answer if printed is ... else printed
    specs = [
        (
            Action.STEP,
            f"{'' if i else Rstar.opening}{code}\n<end_of_step>\n",
            [code.split("#")[0].strip()],
        )
        for i, code in enumerate(steps)
    ]
    if answer is not ...:
        output = f"print(x)\n<end_of_code>\n<output>{printed}<end_of_output>\n"
        specs += [
            (Action.RUN, output, [f"printed {printed}"]),
            (Action.ANSWER, f"<answer>\\boxed{{{answer or ''}}}<end_of_answer>", None),
        ]
    node = tree.root
    for action, text, effect in specs:
        known = (child for child in node.children if child.text == text)
        stdout = f"{printed or ''}\n" if action is Action.RUN else ""
        new = rstar_node(action, text, effect=effect, stdout=stdout)
        node = next(known, None) or tree.add(node, new)
    if answer is not ...:
        node.terminal, node.answer, node.printed = True, answer, printed
        node.verdict, node.printed_verdict = verdict(answer), verdict(printed)
        node.printed_agrees = answer == printed
    node.unsteered_ended += 1
    tree.backpropagate(node, node.reward)
    return node


def tree_of(*rollouts):
    tree = Tree()
    for rollout in rollouts:
        roll_out(tree, *rollout)
    return tree


def random_tree(rng):
    """Few different steps, so that there are ties, shared prefixes and repeats across rounds."""
    tree = Tree("It states 0, 1 and 2.")  # So only a step with 5 can be a fluke.
    skill = rng.choice([0, 0.1, 0.3, 0.6, 1])
    for _ in range(rng.randint(1, 24)):
        steps = [
            rng.choice(STEPS).format(depth and rng.choice(["x"] * 9 + [depth]))
            for depth in range(rng.randint(1, 3))
        ]
        answer = (
            GOLD if rng.random() < skill else rng.choice(["8", "8", "9", "?", "slow", None, ...])
        )
        roll_out(tree, steps, answer, rng.choice([GOLD, "8"]) if rng.random() < 0.15 else ...)
    if rng.random() < 0.5:
        CORROBORATED.update(leaf for leaf in tree.leaves("correct") if rng.random() < 0.5)
    return tree


def add_problems(workspace, folder, rows, **options):
    file = folder / f"problems-{len(list(folder.glob('problems-*')))}.jsonl"
    file.write_text("".join(json.dumps({"answer": GOLD} | row) + "\n" for row in rows))
    stepmine.import_problems(file, workspace=workspace, **options)


def store(workspace, trees, round=1, run=None, label_source="gold"):
    """Commit a tree for each question."""
    parts = []
    for question, tree in trees.items():
        problem = Problem(problem_id(question), question, (GOLD,))
        rows = done_rows(run or f"round-{round}", problem, tree, 0, corroborated=CORROBORATED)
        for row in rows["trajectories"]:
            row["label_source"] = label_source
        parts.append(to_tables(rows))
    commit(Workspace.open(workspace), round, concatenate(parts))


def plant(folder, trees):
    """A workspace with one round of these trees, by question."""
    workspace = folder / "workspace"
    add_problems(workspace, folder, [{"question": question} for question in trees])
    store(workspace, trees)
    return workspace


@dataclass
class Forest:
    workspace: object
    trees: dict
    """By round and question: the trees of the rounds' own runs that rest on a gold."""
    synthetic: set
    barred: set
    """Questions that were made evaluation problems, or given another gold, after the search."""


def random_forest(folder, seed=0, size=120):
    rng = random.Random(seed)
    workspace = folder / "workspace"
    questions = [f"What is item {rng.getrandbits(60):x} of list {i}?" for i in range(size)]
    synthetic = set(questions[::4])
    rows = [{"question": each, "synthetic": each in synthetic} for each in questions]
    add_problems(workspace, folder, rows)
    trees = {}
    for round in (1, 2):
        grown = {question: random_tree(rng) for question in questions if rng.random() < 0.9}
        store(workspace, grown, round)
        store(workspace, {each: random_tree(rng) for each in questions[:30]}, round, run="pilot")
        trees |= {(round, question): tree for question, tree in grown.items()}
    store(workspace, {q: random_tree(rng) for q in questions[:30]}, 3, label_source="consensus")
    held_out, corrected = questions[1:6], questions[6:11]
    add_problems(workspace, folder, [{"question": each} for each in held_out], role="eval")
    rows = [{"question": each, "answer": "8"} for each in corrected]
    add_problems(workspace, folder, rows, update_golds=True)
    return Forest(workspace, trees, synthetic, {*held_out, *corrected})
