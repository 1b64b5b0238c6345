"""Some problems' trees as plain data, with what reviews, labels and the recipes make of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from stepmine.curation.recipe import load_recipe
from stepmine.curation.scope import narrow_to_problems, read_run
from stepmine.curation.views import Connection
from stepmine.formats import FORMATS, RSTAR, Format
from stepmine.report.records import Record, records
from stepmine.schemas.records import Action, Status

MAX_NODES = 2000

_OWN = "(round, run) = ($round, $run) AND list_contains($ids, problem_id)"
_PROBLEMS = f"""
SELECT problem_id, question, left(problem_set, 100) AS source, difficulty, rollouts,
    generated_tokens, coalesce(graded_against, []) AS golds,
    CASE WHEN list_sort(golds) <> list_sort(coalesce(answers, [])) THEN coalesce(answers, []) END
        AS new_golds
FROM outcomes JOIN problems USING (problem_id) WHERE status = 'done' AND {_OWN}
"""
# In this order a parent always comes before its children, so a list cut short is still a tree.
_NODES = f"""
SELECT problem_id, tree, node_id AS id, parent_id AS parent, action, status, duplicate_of, visits,
    reward_sum / nullif(visits, 0) AS q, prior, correct_leaves, wrong_leaves, verdict, text,
    stdout, error, answer
FROM nodes WHERE {_OWN} ORDER BY problem_id, tree, visits = 0, node_id
"""
_REVIEWS = f"""
SELECT problem_id, tree, node_id, left(reviewer, 100) AS reviewer, score, reason
FROM reviews WHERE {_OWN} ORDER BY ALL
"""
_SFT_KEY = "round, run, problem_id, tree, leaf_id"
_PPM_KEY = "round, run, problem_id, tree, kind, chosen_id, rejected_id"
# A row that the default export does not read at all has the reason `other_run`.
_RULINGS = """
CASE WHEN pooled.run IS NULL THEN 'other_run' ELSE pooled.drop_reason END AS drop_reason,
    alone.drop_reason AS drop_reason_alone
"""
_TRAJECTORIES = f"""
SELECT problem_id, tree, leaf_id, mean_q, flags, {_RULINGS},
    node_ids[nullif(first_error, -1) + 1] AS found_error_id,
    node_ids[nullif(given_error, -1) + 1] AS given_error_id
FROM trajectories JOIN ({{sft}}) alone USING ({_SFT_KEY})
LEFT JOIN pooled_sft pooled USING ({_SFT_KEY})
LEFT JOIN first_errors USING ({_SFT_KEY})
LEFT JOIN given_errors() USING ({_SFT_KEY})
WHERE {_OWN} ORDER BY problem_id, tree, leaf_id
"""
_PAIRS = f"""
SELECT problem_id, tree, kind, chosen_id, rejected_id, chosen_q, rejected_q, {_RULINGS}
FROM pairs JOIN ({{ppm}}) alone USING ({_PPM_KEY})
LEFT JOIN pooled_ppm pooled USING ({_PPM_KEY})
WHERE {_OWN}
ORDER BY 8 NULLS FIRST, 9 NULLS FIRST, kind DESC, chosen_id, rejected_id
"""
_TEXTS = ("reasoning", "code", "thinking", "stdout", "error", "answer")


class TreeReader:
    """It narrows the connection to its problems. Texts are cut at `max_chars`."""

    def __init__(
        self, connection: Connection, problem_ids: Collection[str], max_chars: int | None
    ) -> None:
        self._max_chars = max_chars
        self._connection = connection
        self._recipes = {name: load_recipe(name).queries[0] for name in ("sft", "ppm")}
        narrow_to_problems(connection, problem_ids)
        read_run(connection, None)
        # The default export chooses among the rows of all rounds.
        for name, query in self._recipes.items():
            connection.execute(f"CREATE OR REPLACE TEMP TABLE pooled_{name} AS FROM (\n{query}\n)")

    def trees(
        self, round: int, run: str, job: Mapping[str, Any] | None, problem_ids: list[str]
    ) -> list[Record]:
        """A run's trees of some of the problems, in their order. `job` is from its manifest."""
        if not problem_ids:
            return []
        format = FORMATS.find(job["policy"]["format"] if job else RSTAR).create()
        own: Record = {"round": round, "run": run, "ids": problem_ids}
        read_run(self._connection, run)
        problems = {row["problem_id"]: row for row in records(self._connection, _PROBLEMS, **own)}
        nodes, reviews, trajectories, pairs = (
            self._by_tree(query.format(**self._recipes), own)
            for query in (_NODES, _REVIEWS, _TRAJECTORIES, _PAIRS)
        )
        trees = []
        for key in sorted(nodes, key=lambda key: (problem_ids.index(key[0]), key)):
            if not (problem := problems.get(key[0])):
                continue  # It failed, or its problem is lost.
            shown = {node["id"]: self._readable(node, format) for node in nodes[key][:MAX_NODES]}
            for review in reviews[key]:
                review |= {"reason": self._clip(review["reason"])} if "reason" in review else {}
                shown.get(review.pop("node_id"), {}).setdefault("reviews", []).append(review)
            trees.append(
                problem
                | {
                    "question": self._clip(problem["question"]),
                    "golds": list(map(self._clip, problem["golds"])),
                    "new_golds": problem["new_golds"]
                    and list(map(self._clip, problem["new_golds"])),
                    "tree": key[1],
                    "nodes": list(shown.values()),
                    "nodes_left_out": len(nodes[key]) - len(shown),
                    "trajectories": [t for t in trajectories[key] if t["leaf_id"] in shown],
                    "pairs": [
                        p
                        for p in pairs[key]
                        if p["chosen_id"] in shown and p["rejected_id"] in shown
                    ],
                }
            )
        return trees

    def _by_tree(self, query: str, own: Record) -> defaultdict[tuple[str, int], list[Record]]:
        """A query's rows, without their null fields, by problem and tree."""
        groups = defaultdict(list)
        for row in records(self._connection, query, **own):
            key = row.pop("problem_id"), row.pop("tree")
            groups[key].append({name: value for name, value in row.items() if value is not None})
        return groups

    def _readable(self, node: Record, format: Format) -> Record:
        """A step's words, code and output, without markers. What is no step stays as written."""
        text = node.pop("text")
        if node["status"] in (Status.MALFORMED, Status.TRUNCATED) or node["action"] == Action.ROOT:
            node["code"] = text
        else:
            step = format.read(Action(node["action"]), text)
            node |= {
                "reasoning": step.reasoning.strip(),
                "code": step.code,
                "thinking": step.thinking,
            }
            node |= {} if step.output is None else {"stdout": step.output}
        texts = {name: node.pop(name, None) for name in _TEXTS}
        return node | {name: self._clip(text.rstrip()) for name, text in texts.items() if text}

    def _clip(self, text: str) -> str:
        kept = text[: self._max_chars]
        return text if kept == text else f"{kept} […]"
