"""Running the code of one tree's steps, each program at most once."""

from collections.abc import Sequence

from stepmine.concurrency import together
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Action, Execution, Status
from stepmine.search import cells
from stepmine.search.effects import Footprint, effect, footprint
from stepmine.search.source import syntax
from stepmine.search.tree import Node


class Programs:
    """Programs that differ only in comments or layout share one execution."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._results: dict[tuple[str, ...], Execution] = {(): Execution(Status.OK, variables={})}
        self._footprints: dict[Node, Footprint | None] = {}

    async def run(self, path: Sequence[Node], candidates: Sequence[Node]) -> None:
        """Run each candidate after the path, and note the result."""
        prefix = [replayed(step) for step in path if syntax(step.code)]
        programs = {_key([*path, node]): source(node) for node in candidates}
        new = [key for key in programs if key not in self._results]
        executions = await together(self._sandbox.run([*prefix, programs[key]]) for key in new)
        self._results.update(zip(new, executions, strict=True))
        for node in candidates:
            before, after = self._around(path, node)
            node.status, node.stdout = after.status, after.stdout
            if node.status is Status.OK:
                node.effect = effect(before, after)
            elif node.action is Action.CELL and cells.raised(after):
                node.status, node.error = Status.OK, after.error
            else:
                node.error = after.error or f"The step ended as {node.status}."

    def leave_same_state(self, path: Sequence[Node], first: Node, second: Node) -> bool:
        """Whether no later step could tell which of two siblings came before it."""
        for node in {first, second} - self._footprints.keys():
            prefix = "".join(step.code for step in path)
            self._footprints[node] = footprint(prefix, node.code, *self._around(path, node))
        one, other = self._footprints[first], self._footprints[second]
        return one is not None and other is not None and one.matches(other)

    def _around(self, path: Sequence[Node], node: Node) -> tuple[Execution, Execution]:
        """The state before a step, and after it. Comments alone change and print nothing."""
        before = self._results.get(_key(path), Execution(Status.OK))  # Unknown for a stored path.
        if not syntax(node.code):
            return before, Execution(Status.OK, variables=before.variables)
        return before, self._results[_key([*path, node])]


def _key(steps: Sequence[Node]) -> tuple[str, ...]:
    return tuple(filter(None, (syntax(source(step)) for step in steps)))


def source(step: Node) -> str:
    """What is run for a step."""
    return cells.echoing(step.code) if step.action is Action.CELL else step.code


def replayed(step: Node) -> str:
    """What is run for a step that others follow."""
    return cells.replaying_to_its_error(source(step)) if step.error else source(step)
