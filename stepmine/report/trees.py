"""The trees that the viewer shows, with the rows that the default recipes keep or drop."""

from collections import defaultdict
from collections.abc import Sequence

from stepmine.curation.recipe import load_recipe
from stepmine.curation.views import Connection, quote
from stepmine.formats import Format
from stepmine.report.page import to_json
from stepmine.report.scope import Record, narrow, records
from stepmine.schemas.errors import UsageError
from stepmine.schemas.records import Action, Status

MAX_NODES = 2000
MAX_CHARS = 4000

# Pairs come from medium problems alone, so those get half of the sample.
_SAMPLE = """
SELECT problem_id FROM results WHERE (round, run) = ($round, $run) AND status = 'done'
ORDER BY row_number() OVER (PARTITION BY difficulty ORDER BY problem_id)
    / CASE difficulty WHEN 'medium' THEN 2 ELSE 1 END, difficulty DESC
LIMIT $count
"""
_NAMED = """
SELECT DISTINCT problem_id FROM results
WHERE status = 'done' AND round = coalesce($round, round) AND starts_with(problem_id, $start)
LIMIT 2
"""


def _clipped(column: str) -> str:
    return (
        f"CASE WHEN length({column}) > {MAX_CHARS} THEN left({column}, {MAX_CHARS}) || ' […]' "
        f"ELSE {column} END AS {column}"
    )


_PROBLEMS = f"""
SELECT problem_id, {_clipped("question")}, o.source, difficulty, rollouts, generated_tokens,
    left(array_to_string(graded_against, ' or '), {MAX_CHARS}) AS gold
FROM outcomes JOIN problems USING (problem_id) JOIN origins o USING (problem_id)
WHERE status = 'done'
"""
# In this order a parent always comes before its children, so a list cut short is still a tree.
_NODES = f"""
SELECT problem_id, tree, node_id AS id, parent_id AS parent, action, status, duplicate_of, visits,
    reward_sum / nullif(visits, 0) AS q, prior, correct_leaves, wrong_leaves, verdict, text,
    {", ".join(map(_clipped, ("stdout", "error", "answer")))}
FROM nodes ORDER BY problem_id, tree, visits = 0, node_id
"""
_TRAJECTORIES = """
SELECT problem_id, tree, leaf_id, mean_q, flags, drop_reason
FROM trajectories JOIN ({sft}) USING (round, run, problem_id, tree, leaf_id) ORDER BY ALL
"""
_PAIRS = """
SELECT problem_id, tree, kind, chosen_id, rejected_id, chosen_q, rejected_q, drop_reason
FROM pairs JOIN ({ppm}) USING (round, run, problem_id, tree, kind, chosen_id, rejected_id)
ORDER BY drop_reason NULLS FIRST, kind DESC, chosen_id, rejected_id
"""


def find_problems(connection: Connection, names: Sequence[str], round: int | None) -> list[str]:
    """The full ids of problems that are named by id or by its start. Each must have a tree."""
    found = []
    for name in names:
        start = name.encode(errors="replace").decode()
        matches = records(connection, _NAMED, start=start, round=round)
        if len(matches) > 1:
            raise UsageError(f"Several problem ids start with {name!r}. Give more of the id.")
        if not matches:
            raise UsageError(
                f"No problem with the id {name!r} has a tree. Find ids with:\n  stepmine sql "
                '"SELECT problem_id, question FROM outcomes JOIN problems USING (problem_id)"'
            )
        found.append(matches[0]["problem_id"])
    return found


def round_trees(
    connection: Connection,
    round: int,
    run: str,
    format: Format,
    named: Sequence[str],
    count: int,
    max_bytes: int,
) -> list[Record]:
    """The named problems' trees, then those of a sample of `count` that fit in `max_bytes`."""
    rows = records(connection, _SAMPLE, round=round, run=run, count=count)
    sample = [row["problem_id"] for row in rows]
    wanted = list(dict.fromkeys([*named, *sample]))
    if not wanted:
        return []
    narrow(connection, round, run, f"problem_id IN ({', '.join(map(quote, wanted))})", copy=True)
    problems = {row["problem_id"]: row for row in records(connection, _PROBLEMS)}
    nodes = _by_tree(connection, _NODES)
    trajectories = _by_tree(connection, _TRAJECTORIES.format(sft=load_recipe("sft").queries[0]))
    pairs = _by_tree(connection, _PAIRS.format(ppm=load_recipe("ppm").queries[0]))

    trees = []
    for key in sorted(nodes, key=lambda key: (wanted.index(key[0]), key)):
        shown = {node["id"] for node in nodes[key][:MAX_NODES]}
        tree = problems[key[0]] | {
            "tree": key[1],
            "nodes": [_readable(node, format) for node in nodes[key][:MAX_NODES]],
            "nodes_left_out": len(nodes[key]) - len(shown),
            "trajectories": [each for each in trajectories[key] if each["leaf_id"] in shown],
            "pairs": [p for p in pairs[key] if shown >= {p["chosen_id"], p["rejected_id"]}],
        }
        if key[0] in named:
            trees.append(tree)
        elif (size := len(to_json(tree))) <= max_bytes:
            max_bytes -= size
            trees.append(tree)
    return trees


def _readable(node: Record, format: Format) -> Record:
    """A step without its markers, and with its output apart. Any other text stays as written."""
    if node["status"] in (Status.MALFORMED, Status.TRUNCATED) or node["action"] == Action.ROOT:
        return node | {"text": _clip(node["text"])}
    step = format.read(Action(node["action"]), node["text"])
    output = {} if step.output is None else {"stdout": _clip(step.output)}
    thinking = {"thinking": _clip(step.thinking)} if step.thinking else {}
    gap = "\n" if step.code and step.reasoning[-1:] not in "\n" else ""
    return node | output | thinking | {"text": _clip(step.reasoning + gap + step.code)}


def _clip(text: str) -> str:
    return f"{text[:MAX_CHARS]} […]" if len(text) > MAX_CHARS else text


def _by_tree(connection: Connection, query: str) -> defaultdict[tuple[str, int], list[Record]]:
    """A query's rows, without their null fields, by problem and tree."""
    groups = defaultdict(list)
    for row in records(connection, query):
        key = row.pop("problem_id"), row.pop("tree")
        groups[key].append({name: value for name, value in row.items() if value is not None})
    return groups
