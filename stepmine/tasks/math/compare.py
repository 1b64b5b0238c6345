"""Compare two trees. The gold's shape decides how an ambiguous prediction is read."""

import re
from collections.abc import Sequence

from stepmine.schemas.records import Verdict
from stepmine.tasks.math import quantities, tree, words
from stepmine.tasks.math.regions import compare_regions, may_be_interval
from stepmine.tasks.math.relations import assignment, compare_relations
from stepmine.tasks.math.scalars import compare_scalars, infinite_sign
from stepmine.tasks.math.selections import compare_selections, is_option
from stepmine.tasks.math.tree import (
    Apply,
    Choice,
    Clock,
    Combination,
    Group,
    Matrix,
    Number,
    Numeral,
    Quantity,
    Ratio,
    RealInterval,
    Relation,
    Symbol,
    Tree,
    Words,
    is_scalar,
)
from stepmine.tasks.math.verdicts import (
    CORRECT,
    UNDECIDED,
    WRONG,
    all_of,
    any_of,
    doubt,
    verdict_of,
)

_UNORDERED = ("", "{}")
_FUNCTION_NAME = re.compile(r"(\w+)\(([a-df-hj-z])\)")


def compare(gold: Tree, predicted: Tree) -> Verdict:
    """CORRECT, WRONG or UNDECIDED."""
    gold, predicted = _simplified(gold), _simplified(predicted)
    if gold == predicted:
        return CORRECT
    pair = gold, predicted
    if isinstance(gold, Choice) or isinstance(predicted, Choice):
        return _choices(gold, predicted)
    if (verdict := compare_selections(gold, predicted)) is not None:
        return verdict
    if any(map(_is_region, pair)):
        return _regions(gold, predicted)
    if isinstance(gold, Matrix) or isinstance(predicted, Matrix):
        return _matrices(gold, predicted)
    if isinstance(gold, Group) and isinstance(predicted, Group):
        return _groups(gold, predicted)
    if isinstance(gold, Relation) and isinstance(predicted, Relation):
        return _equations(gold, predicted)
    if named := assignment(gold):
        return compare(named[1], predicted)
    if named := assignment(predicted):
        return compare(gold, named[1])
    if isinstance(gold, Group):
        if _named(gold) and is_scalar(predicted) and not is_option(predicted):
            return WRONG
        return _group_and_one(gold, predicted)
    if isinstance(predicted, Group):
        return _group_and_one(predicted, gold)
    verdict = _values(gold, predicted)
    # An option's letter against a value: the value may be that option's.
    is_mixed = any(map(is_option, pair)) and not all(isinstance(side, Symbol) for side in pair)
    return UNDECIDED if verdict is WRONG and is_mixed else verdict


def _simplified(item: Tree) -> Tree:
    match item:
        case Group(_, (only,)):
            return _simplified(only)
        case Group(_, ()):
            return tree.EMPTY_SET
        case Matrix(((only,),)):
            return only
        case Relation((Group(_, names), Group(_, values)), ("=",)) if len(names) == len(values):
            pairs = zip(names, values, strict=True)
            return Group("", tuple(Relation(pair, ("=",)) for pair in pairs))
        case Relation((Symbol() | Group("()"), Group("{}") as members), ("in",)):
            return _simplified(members)
    return item


def _values(gold: Tree, predicted: Tree) -> Verdict:
    for one, other in ((gold, predicted), (predicted, gold)):
        match one:
            case Numeral():
                return quantities.compare_numerals(one, other)
            case Clock():
                return quantities.compare_clocks(one, other)
    if isinstance(gold, Relation) or isinstance(predicted, Relation):
        return _sum_of_unknowns(gold, predicted)
    if isinstance(gold, Words) and isinstance(predicted, Words):
        return words.compare_words(gold.text, predicted.text)
    for one, other in ((gold, predicted), (predicted, gold)):
        match one:
            case Words(text):
                return _words_and_value(text, other, is_gold=one is gold)
            case Ratio():
                return quantities.compare_ratios(one, other)
    if isinstance(gold, Symbol) and isinstance(predicted, Symbol):
        if gold.name.lower() == predicted.name.lower():
            return CORRECT if gold.name.lower() in "abcdefghi" else UNDECIDED
        return CORRECT if _is_reversed(gold, predicted) else compare_scalars(gold, predicted)
    if gold in (Symbol("E"), Symbol("I")):
        return UNDECIDED  # In a gold these are labels, and not sympy's constants.
    if not isinstance(gold, Quantity | tree.Scalar):
        return UNDECIDED
    if not isinstance(predicted, Quantity | tree.Scalar):
        return UNDECIDED
    return quantities.compare_quantities(gold, predicted)


def _sum_of_unknowns(gold: Tree, predicted: Tree) -> Verdict:
    """`m + n = 33` answers "find m + n". Other equations against a value are in doubt."""
    match gold, predicted:
        case Number(), Relation((Apply("add", terms) as total, Number() as value), ("=",)):
            if len(tree.variables(total)) == len(terms) and all(type(t) is Symbol for t in terms):
                return any_of([compare_scalars(gold, value), UNDECIDED])
    return UNDECIDED


def _is_reversed(gold: Symbol, predicted: Symbol) -> bool:
    """A segment or an angle may be named from either end."""
    figure, _, points = gold.name.partition(" ")
    named = figure in (r"\overline", r"\angle") and points.isalpha() and points.isupper()
    return named and predicted.name == f"{figure} {points[::-1]}"


def _words_and_value(text: str, value: Tree, *, is_gold: bool) -> Verdict:
    spelled = quantities.spelling(value)
    if spelled.casefold() == text.casefold():
        return CORRECT
    if is_scalar(value) and set(text) == {node.name for node in _symbols(value)}:
        return compare_scalars(tree.apply("multiply", *map(Symbol, text)), value)
    if is_gold:
        is_word = spelled.isalpha() and len(spelled) == len(text)
        return words.compare_words(text, spelled) if is_word else UNDECIDED
    return WRONG if " ".join(words.normalized_words(text)) in words.TRUTH_VALUES else UNDECIDED


def _symbols(value: tree.Scalar) -> list[Symbol]:
    return [node for node in tree.walk(value) if isinstance(node, Symbol)]


def _choices(gold: Tree, predicted: Tree) -> Verdict:
    if isinstance(gold, Choice) and isinstance(predicted, Choice):
        letters = verdict_of(gold.letter == predicted.letter)
        return letters if letters is compare(gold.value, predicted.value) else UNDECIDED
    if isinstance(gold, Choice):
        return compare(Symbol(gold.letter) if is_option(predicted) else gold.value, predicted)
    assert isinstance(predicted, Choice)
    return compare(gold, Symbol(predicted.letter) if is_option(gold) else predicted.value)


def _equations(gold: Relation, predicted: Relation) -> Verdict:
    first, second = assignment(gold), assignment(predicted)
    if not first or not second:
        return compare_relations(gold, predicted)
    second = _with_argument_of(first[0], *second)
    names = first[0], second[0]
    values = compare(first[1], second[1])
    if values is WRONG and _is_family(*first) and _is_family(*second):
        return UNDECIDED
    if names[0] == names[1] or "" in names:
        return values
    if all(len(name) == 1 for name in names):
        return (
            UNDECIDED
            if names[0].lower() == names[1].lower()
            else compare_relations(gold, predicted)
        )
    # `y` stands for `f(x)`, and `answer` for anything; but `f(x)` is not `g(x)`.
    if ("y" in names and "(" in "".join(names)) or names[1].lower() in ("answer", "result", "ans"):
        return values
    return doubt(values)


def _with_argument_of(model: str, name: str, value: Tree) -> tuple[str, Tree]:
    """Write `f(x) = 2x` as `f(n) = 2n`, if `model` is `f(n)`."""
    ours, theirs = _FUNCTION_NAME.fullmatch(model), _FUNCTION_NAME.fullmatch(name)
    if not (ours and theirs and ours[1] == theirs[1] and is_scalar(value)):
        return name, value
    if tree.variables(value) != {theirs[2]}:
        return name, value
    return model, tree.rename(value, {theirs[2]: ours[2]})


def _is_family(name: str, value: Tree) -> bool:
    """`f(x) = x + c` has a free constant, and so is also `f(x) = x - c`."""
    arguments = name.partition("(")[2]
    return bool(arguments) and is_scalar(value) and not tree.variables(value) <= set(arguments)


def _is_region(item: Tree) -> bool:
    match item:
        case RealInterval() | Combination() | Group("(]" | "[)"):
            return True
        case Relation(_, signs):
            return set(signs) != {"="}
        case Group("", items):
            return all(isinstance(part, Relation) and _is_region(part) for part in items)
        case Group("()" | "[]", (_, _) as ends):
            return any(is_scalar(end) and infinite_sign(end) for end in ends)
    return False


def _regions(gold: Tree, predicted: Tree) -> Verdict:
    if (verdict := compare_regions(gold, predicted)) is not None:
        return verdict
    match gold, predicted:
        case Relation((Symbol(), region), ("in",)), _:
            return compare(region, predicted)
        case _, Relation((Symbol(), region), ("in",)):
            return compare(gold, region)
        case Relation() as first, Relation() as second:
            return compare_relations(first, second)
        case Combination(one, ours), Combination(other, theirs) if one == other != "without":
            return any_of([_unordered(ours, theirs), UNDECIDED])
        case Group("", ours), Group("", theirs):
            return any_of([_unordered(ours, theirs), UNDECIDED])
    (ours_brackets, ours), (their_brackets, theirs) = _ends(gold), _ends(predicted)
    if not ours or not theirs:
        return UNDECIDED
    return all_of([verdict_of(ours_brackets == their_brackets), _ordered(ours, theirs)])


def _ends(region: Tree) -> tuple[str, tuple[Tree, ...]]:
    match region:
        case RealInterval(brackets, low, high):
            return brackets, (low, high)
        case Group("()" | "[]" | "(]" | "[)" as brackets, (low, high)):
            return brackets, (low, high)
    return "", ()


def _matrices(gold: Tree, predicted: Tree) -> Verdict:
    ours, theirs = _rows(gold), _rows(predicted)
    if not ours or not theirs:
        plain = any(is_scalar(side) and not _may_be_vector(side) for side in (gold, predicted))
        return WRONG if plain else UNDECIDED
    entries = _ordered(sum(ours, ()), sum(theirs, ()))
    if list(map(len, ours)) == list(map(len, theirs)):
        return entries
    if not all(len(rows) == 1 or {*map(len, rows)} == {1} for rows in (ours, theirs)):
        return WRONG
    # A tuple is a vector of either orientation; a row may or may not do for a column.
    return doubt(entries) if type(gold) is type(predicted) else entries


def _may_be_vector(value: tree.Scalar) -> bool:
    """Whether it is written with the unit vectors, or is the identity matrix."""
    return any(symbol.name.split()[-1] in ("i", "j", "k", "I") for symbol in _symbols(value))


def _rows(item: Tree) -> list[tuple[Tree, ...]]:
    if isinstance(item, Matrix):
        return list(item.rows)
    if not isinstance(item, Group) or item.brackets == "{}":
        return []
    rows = [row.items for row in item.items if isinstance(row, Group)]
    return rows or [item.items]


def _groups(gold: Group, predicted: Group) -> Verdict:
    if gold.may_be_ordered and not any(isinstance(item, Relation) for item in gold.items):
        verdict = _groups(Group("", gold.items), predicted)
        in_order = predicted.brackets != "{}" and _ordered(gold.items, predicted.items) is CORRECT
        return CORRECT if in_order else doubt(verdict)
    ours, theirs = _named(gold), _named(predicted)
    if ours and theirs:
        if ours.keys() == theirs.keys():
            return all_of(compare(ours[name], theirs[name]) for name in ours)
        return doubt(_unordered(list(ours.values()), list(theirs.values())))
    if ours or theirs:
        return _named_and_plain(ours, theirs, gold, predicted)
    if gold.brackets in _UNORDERED:
        if predicted.brackets != "()":
            return _unordered(gold.items, predicted.items, as_set=gold.brackets == "{}")
        verdict = _unordered(gold.items, predicted.items)
        return doubt(verdict) if gold.brackets or may_be_interval(predicted) else verdict
    if predicted.brackets == "{}":
        return doubt(_unordered(gold.items, predicted.items))
    verdict = _ordered(gold.items, predicted.items)
    if gold.brackets == "[]" and not may_be_interval(gold):
        return any_of([verdict, doubt(_unordered(gold.items, predicted.items))])
    if verdict is CORRECT and gold.brackets != predicted.brackets and may_be_interval(gold):
        # Against the point (1, 2), `[1, 2]` may be the point as a list, or an interval's ends.
        if gold.brackets == "()":
            return CORRECT if predicted.brackets == tree.ARRAY else UNDECIDED
        return WRONG if predicted.brackets == "()" else UNDECIDED
    return verdict


def _named(group: Group) -> dict[str, Tree]:
    """The values of `x = 1, y = 2`. Empty for `x = 1, x = 2` or `x_1 = 1, x_2 = 2`."""
    named = dict(filter(None, map(assignment, group.items)))
    letters = {name.partition("_")[0] for name in named}
    return named if len(named) == len(group.items) and len(letters) > 1 else {}


def _named_and_plain(
    ours: dict[str, Tree], theirs: dict[str, Tree], gold: Group, predicted: Group
) -> Verdict:
    """Unnamed values stand in the order of the names: `(2, 9)` is x = 2, y = 9."""
    named, plain = (ours, predicted) if ours else (theirs, gold)
    written = list(named.values())
    if plain is gold and gold.brackets in _UNORDERED:
        return _unordered(gold.items, written)
    if plain.brackets == "{}" or any(isinstance(item, Relation) for item in plain.items):
        return doubt(_unordered(plain.items, written))
    orders = [[named[name] for name in sorted(named)], written]
    first, second = (_ordered(o, plain.items) if ours else _ordered(plain.items, o) for o in orders)
    if plain.brackets != "()":
        second = any_of([second, _unordered(plain.items, written)])
    return any_of([first, doubt(second)])


def _group_and_one(group: Group, one: Tree) -> Verdict:
    """Several values against one: WRONG, unless the one may be among them or stand for them."""
    if isinstance(one, Words):
        means_none = words.normalized_words(one.text) == ["none"]
        return CORRECT if means_none and not group.items else UNDECIDED
    if not isinstance(one, Quantity | tree.Scalar | Relation):
        return UNDECIDED
    if is_option(one) and not all(map(is_option, group.items)):
        return UNDECIDED
    if group.brackets == "()" and is_scalar(one) and _may_be_vector(one):
        return UNDECIDED
    if isinstance(one, Relation) and all(isinstance(item, Relation) for item in group.items):
        return UNDECIDED  # `y^2 = 4x^2` is the pair of lines `y = ±2x`.
    if not group.brackets and quantities.may_be_one_value(group.items):
        return UNDECIDED
    verdicts = [compare(one, item) for item in group.items]
    if _named(group) or any(isinstance(item, Words) for item in group.items):
        return doubt(any_of(verdicts))
    repeated = verdicts and group.brackets != "()" and WRONG not in verdicts
    return UNDECIDED if repeated else WRONG


def _ordered(gold: Sequence[Tree], predicted: Sequence[Tree]) -> Verdict:
    if len(gold) != len(predicted):
        return WRONG
    verdict = all_of(map(compare, gold, predicted))
    ours, theirs = _parameters(gold), _parameters(predicted)
    if verdict is WRONG and len(ours) == len(theirs) == 1 and ours != theirs:
        # `(t, 2t)` and `(k, 2k)` may be one family of solutions.
        names = {min(theirs): min(ours)}
        renamed = [tree.rename(item, names) if is_scalar(item) else item for item in predicted]
        return doubt(all_of(map(compare, gold, renamed)))
    return verdict


def _parameters(items: Sequence[Tree]) -> set[str]:
    return {name for item in items if is_scalar(item) for name in tree.variables(item)}


def _unordered(gold: Sequence[Tree], predicted: Sequence[Tree], *, as_set: bool = False) -> Verdict:
    """The same values in any order. A difference only in how often one is listed is in doubt."""
    unmatched = list(predicted)
    for item in gold:
        candidates = sorted(unmatched, key=lambda other: other != item)
        match = next((other for other in candidates if compare(item, other) is CORRECT), None)
        if match is None:
            break
        unmatched.remove(match)
    else:
        if not unmatched:
            return CORRECT
    covered = all_of(
        [
            all_of(any_of(compare(item, other) for other in predicted) for item in gold),
            all_of(any_of(compare(item, other) for item in gold) for other in predicted),
        ]
    )
    return covered if as_set else doubt(covered)
