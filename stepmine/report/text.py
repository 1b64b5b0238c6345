"""One tree as lines for a terminal: an outline of all its steps, or the path to one in full."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from stepmine.report.records import Record
from stepmine.schemas.errors import UsageError
from stepmine.schemas.review_tables import RIGHT

_MARKS = {"correct": "✓", "wrong": "✗", "no_answer": "✗"}
_LONGEST_GOLD = 200
_NARROWEST = 30


class TreeText:
    def __init__(self, tree: Record, width: int) -> None:
        self._tree, self._width = tree, width
        self._nodes = {node["id"]: node for node in tree["nodes"]}
        self._trajectories = {each["leaf_id"]: each for each in tree["trajectories"]}
        self._children: defaultdict[int | None, list[Record]] = defaultdict(list)
        for node in sorted(tree["nodes"], key=lambda node: (-node.get("q", -2), node["id"])):
            self._children[node.get("parent")].append(node)
        ends = (node for node in tree["nodes"] if node["visits"] or "verdict" in node)
        self._taken = {step["id"] for node in ends for step in self._path(node)}

    def heading(self) -> Iterator[str]:
        tree = self._tree
        for line in tree["question"].splitlines():
            yield textwrap.fill(line, self._width, break_long_words=False, break_on_hyphens=False)
        yield f"Gold: {_golds(tree['golds'])}"
        if tree["new_golds"] is not None:
            yield (
                f"The gold is now {_golds(tree['new_golds'])}, so these labels are out of date. "
                "Run `stepmine regrade`."
            )

    def outline(self, *, every_step: bool) -> Iterator[str]:
        def wanted(parent: int) -> list[Record]:
            return [n for n in self._children[parent] if every_step or n["id"] in self._taken]

        def below(parent: int, indent: str, is_fork: bool) -> Iterator[str]:
            """An only child stands under its parent, so that a long solution stays narrow."""
            children = wanted(parent)
            is_fork = is_fork or len(children) > 1
            for node in children:
                is_last = node is children[-1]
                lead = ("└─ " if is_last else "├─ ") * is_fork
                rest = indent + ("   " if is_last else "│  ") * is_fork
                yield self._line(indent + lead, node)
                yield from (f"{rest}    {note}" for note in self._notes(node))
                yield from below(node["id"], rest, is_fork=False)

        yield from below(0, "", is_fork=True)
        hidden = len(self._nodes) - 1 - len(self._taken) + self._tree["nodes_left_out"]
        if hidden and not every_step:
            yield f"\nDropped or unvisited steps: {hidden:,}. Add --all to see them."
        if self._tree["pairs"]:
            yield "\nPairs"
        for pair in self._tree["pairs"]:
            sides = (
                f"#{pair[f'{side}_id']} (Q {pair[f'{side}_q']:+.2f})"
                for side in ("chosen", "rejected")
            )
            yield f"  {pair['kind']:<5}  {' over '.join(sides)}: {_ruling('ppm', pair)}"

    def path_to(self, node_id: int) -> Iterator[str]:
        if not node_id or node_id not in self._nodes:
            raise UsageError(f"This tree has no step {node_id}. Without --step, all are listed.")
        for node in self._path(self._nodes[node_id]):
            yield _facts(node)
            for name, mark in (
                ("thinking", "~ "),
                ("reasoning", ""),
                ("code", ""),
                ("stdout", "> "),
            ):
                yield from (f"    {mark}{line}" for line in node.get(name, "").splitlines())
            yield from (f"    ! {line}" for line in node.get("error", "").splitlines())
            yield from (f"    {note}" for note in self._notes(node, in_full=True))

    def _path(self, node: Record) -> list[Record]:
        path = []
        while "parent" in node:
            path.append(node)
            node = self._nodes[node["parent"]]
        return path[::-1]

    def _line(self, lead: str, node: Record) -> str:
        start = f"{lead}{_facts(node)}  "
        code = [line.strip() for line in node.get("code", "").splitlines() if line.strip()]
        statements = [line for line in code if not line.startswith("#")]
        said = "; ".join(statements or code) or node.get("reasoning") or node.get("thinking", "")
        shown = node.get("stdout") or node.get("error")
        result = f"  → {_short(shown, _NARROWEST)}" if shown else ""
        room = max(_NARROWEST, self._width - len(start) - len(result))
        return start + _short(said, room) + result

    def _notes(self, node: Record, *, in_full: bool = False) -> Iterator[str]:
        for key, source in (("found_error_id", "completions"), ("given_error_id", "its file")):
            if any(each.get(key) == node["id"] for each in self._trajectories.values()):
                yield f"[first error, by {source}]"
        for review in node.get("reviews", ()):
            reason = f": {review['reason']}" if in_full and "reason" in review else ""
            if in_full or review["score"] < RIGHT:
                verdict = "right" if review["score"] >= RIGHT else "wrong"
                yield f"[{review['reviewer']} calls it {verdict}{reason}]"
        if node.get("verdict") == "correct" and (own := self._trajectories.get(node["id"])):
            flags = f"; flags: {', '.join(own['flags'])}" if own["flags"] else ""
            yield f"[{_ruling('sft', own)}{flags}]"


def _facts(node: Record) -> str:
    if node["status"] != "ok":
        same = f" of #{node['duplicate_of']}" if "duplicate_of" in node else ""
        return f"#{node['id']} {node['status']}{same}"
    value = f"Q {node['q']:+.2f} ×{node['visits']}" if node["visits"] else "no reward"
    if verdict := node.get("verdict"):
        value += f" {_MARKS.get(verdict, verdict)} {_short(node.get('answer', 'none'), _NARROWEST)}"
    return f"#{node['id']} {value}"


def _ruling(recipe: str, row: Record) -> str:
    def said(reason: str | None) -> str:
        return f"drops it as {reason}" if reason else "keeps it"

    pooled, alone = row.get("drop_reason"), row.get("drop_reason_alone")
    if pooled == "other_run":
        return f"with --run, {recipe} {said(alone)}"
    return f"{recipe} {said(pooled)}" + ", but keeps it with --run" * bool(pooled and not alone)


def _golds(golds: Sequence[str]) -> str:
    return _short(" or ".join(golds), _LONGEST_GOLD) or "none"


def _short(text: str, most: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 1]}…"
