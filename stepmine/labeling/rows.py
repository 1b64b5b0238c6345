"""A finished tree as rows of the result tables, and the tree again from its rows."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from stepmine.formats import Format
from stepmine.labeling.flags import flags
from stepmine.labeling.pairs import Pair, final_pairs, mean_q, step_pairs
from stepmine.schemas.records import USABLE, Action, Problem, Rows, Status, Verdict
from stepmine.search.evidence import Evidence, leaf_counts
from stepmine.search.tree import Node, Tree

_WORKING = ("children", "sampled", "closed", "step", "outputs", "printed_as", "scored", "successes")
_STORED = [each.name for each in fields(Node) if each.name not in _WORKING]
_SAMPLED = (
    "text", "generated_tokens", "stdout", "error", "effect", "duplicate_of", "terminal", "answer",
    "printed", "prior", "rollouts_ended", "unsteered_ended",
)  # fmt: skip


def done_rows(
    run: str,
    problem: Problem,
    trees: Tree | Sequence[Tree],
    prompt_tokens: int,
    label_source: str = "gold",
    corroborated: Container[Node] = (),
) -> Rows:
    """The rows of a problem's tree, or of all its trees. `prompt_tokens` adds to their own."""
    trees = [trees] if isinstance(trees, Tree) else trees
    key = {"run": run, "problem_id": problem.problem_id}
    nodes = [node for tree in trees for node in tree.nodes]
    correct = [leaf for tree in trees for leaf in tree.leaves(Verdict.CORRECT)]
    wrong = [leaf for tree in trees for leaf in tree.leaves(Verdict.WRONG)]
    samples = sum(node.unsteered_ended for node in nodes if node.reward is not None)
    outcome = key | {
        "status": "done",
        "difficulty": difficulty(len(correct), len(wrong)),
        "rollouts": sum(tree.rollouts for tree in trees),
        "correct_leaves": len(correct),
        "wrong_leaves": len(wrong),
        "pass_rate": sum(leaf.unsteered_ended for leaf in correct) / samples if samples else None,
        "pass_samples": samples,
        "prompt_tokens": prompt_tokens + sum(tree.prompt_tokens for tree in trees),
        "generated_tokens": sum(node.generated_tokens for node in nodes),
        "graded_against": list(problem.answers),
    }
    rows: Rows = {"outcomes": [outcome], "nodes": [], "trajectories": [], "pairs": []}
    for index, tree in enumerate(trees):
        for table, own in _tree_rows(tree, label_source, corroborated).items():
            rows[table] += (key | {"tree": index} | row for row in own)
    return rows


def _tree_rows(tree: Tree, label_source: str, corroborated: Container[Node]) -> Rows:
    correct = leaf_counts(tree, tree.leaves(Verdict.CORRECT))
    wrong = leaf_counts(tree, tree.leaves(Verdict.WRONG))
    evidence = Evidence(tree)
    pairs = (*step_pairs(tree, evidence), *final_pairs(tree, evidence))
    return {
        "nodes": [
            {name: getattr(node, name) for name in _STORED}
            | {"q": node.q, "correct_leaves": correct[node], "wrong_leaves": wrong[node]}
            for node in tree.nodes
        ],
        "trajectories": [
            _trajectory(tree, leaf)
            | {"flags": flags(tree, leaf, evidence, corroborated), "label_source": label_source}
            for leaf in tree.leaves()
        ],
        "pairs": [_pair(tree, pair, correct, wrong) for pair in pairs],
    }


def failed_rows(run: str, problem: Problem, error: str, searched: Rows | None = None) -> Rows:
    """A failure leaves an outcome and nothing else: half a tree would hold misleading Q-values.

    `searched` are the rows of a search that ended with nothing usable. Its tokens are kept.
    """
    outcome = {"run": run, "problem_id": problem.problem_id, "status": "failed", "error": error}
    if searched:
        outcome |= {
            key: searched["outcomes"][0][key] for key in ("prompt_tokens", "generated_tokens")
        }
    return {"outcomes": [outcome]}


def difficulty(correct: int, wrong: int) -> str:
    if not correct:
        return "hard"
    return "medium" if wrong else "easy"


def _trajectory(tree: Tree, leaf: Node) -> dict[str, Any]:
    path = tree.path(leaf)
    return {
        "leaf_id": leaf.node_id,
        "node_ids": [step.node_id for step in path],
        "text": tree.text(leaf),
        "steps": [step.text for step in path],
        "q_values": [step.mean_reward for step in path],
        "mean_q": mean_q(tree, leaf),
        "answer": leaf.answer,
        "verdict": leaf.verdict,
        "printed": leaf.printed,
        "printed_verdict": leaf.printed_verdict,
    }


def _pair(tree: Tree, pair: Pair, correct: Counter[Node], wrong: Counter[Node]) -> dict[str, Any]:
    whole = pair.kind == "final"
    row: dict[str, Any] = {
        "kind": pair.kind,
        "prefix": "" if whole else tree.text(pair.chosen).removesuffix(pair.chosen.text),
        "chosen_q": pair.chosen_q,
        "rejected_q": pair.rejected_q,
        "contrast": pair.contrast,
    }
    for side, node in (("chosen", pair.chosen), ("rejected", pair.rejected)):
        row[side] = tree.text(node) if whole else node.text
        row[f"{side}_id"] = node.node_id
        row[f"{side}_correct_leaves"] = correct[node]
        row[f"{side}_wrong_leaves"] = wrong[node]
    return row


def unlabelled_trees(
    format: Format, question: str, nodes: Iterable[Mapping[str, Any]], passages: Sequence[str] = ()
) -> list[Tree]:
    """Rebuild a problem's trees from their rows: where rollouts ended, but no verdict or visit."""
    trees: list[Tree] = []
    for row in sorted(nodes, key=lambda row: (row["tree"], row["node_id"])):
        if row["parent_id"] is None:
            trees.append(Tree(question, passages))
            node = trees[-1].root
        else:
            node = Node(Action(row["action"]), status=Status(row["status"]), stdout=row["stdout"])
            if node.status in USABLE:
                node.step = format.read(node.action, row["text"])
            trees[-1].add(trees[-1].nodes[row["parent_id"]], node)
        for name in _SAMPLED:
            setattr(node, name, row[name])
    return trees
