"""Equations and inequalities between expressions."""

from itertools import pairwise

from stepmine.schemas.records import Verdict
from stepmine.tasks.math import tree
from stepmine.tasks.math.scalars import compare_functions, compare_scalars, is_zero
from stepmine.tasks.math.tree import Apply, Number, Relation, Scalar, Symbol, Tree, Words, apply
from stepmine.tasks.math.verdicts import CORRECT, UNDECIDED, WRONG, all_of


def assignment(item: Tree) -> tuple[str, Tree] | None:
    """The name and value of `x = 2`, `2 = x` or `x = 1 + 1 = 2`; the name is "" in `1 + 1 = 2`."""
    if not isinstance(item, Relation) or set(item.signs) != {"="}:
        return None
    sides = item.sides
    if not _name(sides[0]) and _name(sides[-1]):
        sides = sides[::-1]
    name = _name(sides[0])
    *steps, value = sides[1:] if name else sides
    if name and tree.is_scalar(value) and name in tree.variables(value):
        return None
    amount = value.amount if isinstance(value, tree.Quantity) else value
    for step in steps:
        if not (tree.is_scalar(step) and tree.is_scalar(amount)):
            return None
        if compare_scalars(amount, step) is not CORRECT:
            return None
    return name, value


def compare_relations(gold: Relation, predicted: Relation) -> Verdict:
    """Compare each link of two chains, up to a constant factor: `y = 3x` is `6x - 2y = 0`."""
    first, second = _links(gold), _links(predicted)
    if not first or not second or len(first) != len(second):
        return UNDECIDED
    return all_of(_compare_links(a, b) for a, b in zip(first, second, strict=True))


def _name(side: Tree) -> str:
    if isinstance(side, Symbol) and side.name != "pi":
        return side.name
    return side.text if isinstance(side, Words) else ""


def _links(relation: Relation) -> list[tuple[Scalar, str]]:
    """Each link as `expression sign 0`, with > turned into <."""
    if "in" in relation.signs or not all(map(tree.is_scalar, relation.sides)):
        return []
    links: list[tuple[Scalar, str]] = []
    for (left, right), sign in zip(pairwise(relation.sides), relation.signs, strict=True):
        if sign.startswith(">"):
            left, right, sign = right, left, sign.replace(">", "<")
        links.append((tree.subtract(left, right), sign))
    return links[::-1] if relation.signs[0].startswith(">") else links


def _compare_links(gold: tuple[Scalar, str], predicted: tuple[Scalar, str]) -> Verdict:
    (f, sign), (g, other_sign) = gold, predicted
    if sign != other_sign:
        return WRONG
    if is_zero(f) or is_zero(g):
        return WRONG if is_zero(f) != is_zero(g) else UNDECIDED
    names = tree.variables(f) | tree.variables(g)
    if not names:
        return UNDECIDED
    # f / g is constant exactly when f(x) g(x') = f(x') g(x).
    primed = {name: name + "′" for name in names}
    verdict = compare_functions(
        apply("multiply", f, tree.rename(g, primed)), apply("multiply", tree.rename(f, primed), g)
    )
    if verdict is WRONG and not (_is_polynomial(f) and _is_polynomial(g)):
        return UNDECIDED  # `y = 1/x` is `xy = 1`.
    if verdict is CORRECT and sign.startswith("<"):
        product = apply("multiply", f, g)
        return compare_functions(product, apply("abs", product))
    return verdict


def _is_polynomial(node: Scalar) -> bool:
    match node:
        case Apply("add" | "multiply" | "negative", args):
            return all(map(_is_polynomial, args))
        case Apply("pow" | "power", (base, Number(power))) if power > 0 and power.denominator == 1:
            return _is_polynomial(base)
    return not isinstance(node, Apply) or not tree.variables(node)
