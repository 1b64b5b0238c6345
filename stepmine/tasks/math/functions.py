"""Unknown functions, as in `f(x+1)`. Each application is one unknown, whatever its spelling."""

from stepmine.tasks.math.compare import compare
from stepmine.tasks.math.tree import Scalar, Symbol, Tree, map_scalars, substitute, walk
from stepmine.tasks.math.verdicts import CORRECT


def respelt(predicted: Tree, gold: Tree) -> Tree:
    """The prediction, with the gold's name for each application of equal arguments."""
    ours = _applications(gold)
    names: dict[str, Scalar] = {
        theirs.name: own
        for theirs in (_applications(predicted) if ours else ())
        for own in ours
        if _is_same(own, theirs)
    }
    return map_scalars(predicted, lambda part: substitute(part, names)) if names else predicted


def _applications(tree: Tree) -> list[Symbol]:
    found: list[Symbol] = []

    def note(part: Scalar) -> Scalar:
        found.extend(node for node in walk(part) if isinstance(node, Symbol) and node.arguments)
        return part

    map_scalars(tree, note)
    return list(dict.fromkeys(found))


def _is_same(first: Symbol, second: Symbol) -> bool:
    shapes = {(each.name.partition("(")[0], len(each.arguments)) for each in (first, second)}
    pairs = zip(first.arguments, second.arguments, strict=False)
    return len(shapes) == 1 and all(compare(a, respelt(b, a)) is CORRECT for a, b in pairs)
