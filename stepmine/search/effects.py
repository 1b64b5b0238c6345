"""What a step did, whatever its names and wording, and when one step can stand for another."""

import ast
import hashlib
from dataclasses import dataclass

from stepmine.schemas.records import Execution
from stepmine.search.source import comments, figures, parse

_DECLARATIONS = {"symbols", "Symbol", "Function", "var"}


def changes(before: Execution, after: Execution) -> dict[str, str] | None:
    """The digest of each variable that a step bound or changed, in the order of binding.

    None if that cannot be known, as when a new value cannot be digested.
    """
    if before.variables is None or after.variables is None:
        return None
    changed = {}
    for name, digest in after.variables.items():
        if name not in before.variables or before.variables[name] != digest:
            if digest is None:
                return None
            changed[name] = digest
    return changed


def effect(before: Execution, after: Execution) -> list[str] | None:
    """Digests of the values that a step made, then of what it printed. None if unknown."""
    changed = changes(before, after)
    if changed is None:
        return None
    printed = [hashlib.blake2b(after.stdout.encode(), digest_size=8).hexdigest()]
    return [*changed.values(), *(printed if after.stdout else [])]


@dataclass(frozen=True, slots=True)
class Footprint:
    """All that a step leaves for later steps: values, output, and reasoning with no code yet."""

    values: tuple[str, ...]
    stdout: str
    pending: tuple[str, ...]
    names: dict[str, str]
    rebound: frozenset[str]

    def matches(self, other: "Footprint") -> bool:
        """Fresh names may differ, but one name may not hold two values, as when two are swapped."""
        return (
            (self.values, self.stdout, self.pending) == (other.values, other.stdout, other.pending)
            and all(other.names.get(name, value) == value for name, value in self.names.items())
            and (self.rebound == other.rebound or not self.rebound or not other.rebound)
        )


def footprint(prefix: str, code: str, before: Execution, after: Execution) -> Footprint | None:
    """A step's footprint, or None if no other step may ever stand for it."""
    changed, module = changes(before, after), parse(code)
    if changed is None or module is None or not (changed or after.stdout):
        return None
    earlier = before.variables or {}
    if any(digest is None and name in code for name, digest in earlier.items()):
        return None  # It may have changed that value in place, unseen.
    work = [statement for statement in module.body if not _only_declares(statement)]
    if not work:
        return None  # Its substance is in its comments.
    last_line = work[-1].end_lineno or 0
    remarks = comments(code)
    trailing = [text for line, text in remarks if line > last_line]
    unused = figures(" ".join(text for _, text in remarks)) - figures(_bare(prefix + code))
    return Footprint(
        values=tuple(changed.values()),
        stdout=after.stdout,
        pending=(*trailing, *sorted(unused)),
        names=changed,
        rebound=frozenset(changed.keys() & earlier.keys()),
    )


def _only_declares(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
            return True
        case ast.Assign(_, ast.Call(ast.Name(name) | ast.Attribute(_, name))):
            return name in _DECLARATIONS
        case _:
            return False


def _bare(code: str) -> str:
    return "\n".join(line.partition("#")[0] for line in code.splitlines())
