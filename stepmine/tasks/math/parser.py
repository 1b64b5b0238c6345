"""Parse a whole answer: lists, conditions, sets, matrices and units around the arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from stepmine.tasks.math import calls, tree, units
from stepmine.tasks.math.expressions import ExpressionParser
from stepmine.tasks.math.plus_minus import expand
from stepmine.tasks.math.prose import reports_failure
from stepmine.tasks.math.tokens import Kind, tokenize
from stepmine.tasks.math.tree import (
    Apply,
    Combination,
    Group,
    Quantity,
    Ratio,
    Relation,
    Symbol,
    Tree,
    UnreadableAnswer,
    Words,
)
from stepmine.tasks.math.words import read_phrase

_RELATIONS = ("=", "≈", "!=", "<", "<=", ">", ">=", "in")
_CLOSINGS = (")", "]", "}", r"\}")
_MATRICES = ("pmatrix", "bmatrix", "Bmatrix", "matrix", "smallmatrix", "array")
_NUMBER_SETS = {
    r"\mathbb{Z}": "integers", r"\mathbb{N}": "natural numbers",
    r"\mathbb{Q}": "rational numbers", r"\mathbb{C}": "complex numbers",
}  # fmt: skip


def parse(text: str, *, in_array: bool = False) -> list[Tree]:
    """Parse a cleaned text, or raise UnreadableAnswer. `1/2x` gives a second, less likely tree."""
    tokens = tokenize(text)
    parser = _Parser(list(tokens), tight_division=False, in_array=in_array)
    trees = [parser.answer()]
    if parser.met_loose_division:
        trees.append(_Parser(tokens, tight_division=True, in_array=in_array).answer())
    return trees


class _Parser(ExpressionParser):
    def answer(self) -> Tree:
        items = self._items()
        if self.token.kind is not Kind.END:
            raise self.unexpected()
        answer = _bare_list(items)
        if isinstance(answer, Group) and not answer.brackets:
            is_ordered = any(token.source == ";" for token in self.tokens)
            has_or = any(token.text == "or" for token in self.tokens)
            answer = replace(answer, may_be_ordered=is_ordered, has_or=has_or)
        signs = {token.text for token in self.tokens} & {"±", "∓"}
        return expand(answer, tied="∓" in signs) if signs else answer

    def arguments(self) -> list[Tree]:
        self.expect("(")
        items = self._items()
        self.expect(")")
        return items

    def structure(self) -> Tree:
        if self.token.kind is Kind.WORD:
            return self._phrase()
        if sign := self.take("∅", "ℝ"):
            return tree.EMPTY_SET if sign == "∅" else tree.REALS
        if sign := self.take(*_NUMBER_SETS):
            return Words(_NUMBER_SETS[sign])
        if self.token.text.startswith(r"\begin"):
            return self._matrix()
        if self.at("{", r"\{"):
            return self._braces()
        opening = self.expect("(", "[")
        items = self._items()
        trailing_comma = self.peek(-1).text == ","
        brackets = opening + self.expect(")", "]")
        if brackets in ("(]", "[)") and len(items) != 2:
            raise UnreadableAnswer("its brackets do not match")
        if self.in_array:
            brackets = tree.ARRAY
        if len(items) == 1 and not trailing_comma and not _is_row(items[0], brackets):
            return self._lift_unit(items[0])
        return Group(brackets, tuple(items))

    def _lift_unit(self, item: Tree) -> Tree:
        """Take the unit off a bracketed amount such as `(30°)`, so that arithmetic can follow."""
        if isinstance(item, Quantity) and units.factor(item.unit) == 1:
            self.unit = item.unit
            return item.amount
        return item

    def _items(self) -> list[Tree]:
        items: list[Tree] = []
        while not self.at(*_CLOSINGS) and self.token.kind is not Kind.END:
            items.append(self._joined("or", lambda: self._joined("and", self._relation)))
            if not self.take(","):
                break
            if self.take("or") and _is_condition(items[-1]):
                items[-1] = Combination("or", (items[-1], self._joined("or", self._relation)))
                self.take(",")
            self.take("and")
        return items

    def _joined(self, word: str, read: Callable[[], Tree]) -> Tree:
        parts = [read()]
        while self.take(word):
            parts.append(read())
        if len(parts) > 1 and any(map(_is_condition, parts)):
            return Combination(word, tuple(parts))
        return _bare_list(parts)

    def _relation(self) -> Tree:
        sides = [self._ratio()]
        signs = []
        while sign := self.take(*_RELATIONS):
            signs.append(sign)
            sides.append(self._ratio())
        if signs[-1:] == ["≈"]:
            # The answer in `\sqrt2 \approx 1.41` is the exact side, which `x \approx 1.41` lacks.
            if _is_key(sides[-2]):
                signs[-1] = "="
            else:
                del signs[-1], sides[-1]
        return Relation(tuple(sides), tuple(signs)) if signs else sides[0]

    def _ratio(self) -> Tree:
        parts = [self._sets()]
        while self.take(":"):
            parts.append(self._sets())
        if len(parts) == 2 and _is_key(parts[0]) and not isinstance(parts[1], Symbol):
            if isinstance(parts[0], Words) and reports_failure(parts[0].text):
                raise UnreadableAnswer("it reports a failure")
            return Relation(tuple(parts), ("=",))  # An entry of a dict, or a label.
        return parts[0] if len(parts) == 1 else Ratio(tuple(map(tree.scalar, parts)))

    def _sets(self) -> Tree:
        result = self._quantity()
        while sign := self.take("∪", "∩", "without"):
            operator = {"∪": "or", "∩": "and"}.get(sign, sign)
            if isinstance(result, Combination) and result.operator == operator:
                result = Combination(operator, (*result.parts, self._quantity()))
            else:
                self.descend()
                result = Combination(operator, (result, self._quantity()))
        return result

    def _quantity(self) -> Tree:
        outer, self.unit = self.unit, ""
        amount = self.sum()
        words, self.unit = self.unit.split(), outer
        if self.take("%"):
            if isinstance(amount, Apply) and amount.function == "add":
                raise UnreadableAnswer("its percent sign may cover the sum or only the last term")
            words.append("%")
        words += self._unit_words("".join(words))
        if not words:
            return amount
        if len(words) > 1 and words[0] == "$" and words[1] in units.MULTIPLIERS:
            del words[0]
        return Quantity(tree.scalar(amount), units.checked(" ".join(words)))

    def _unit_words(self, sign: str) -> list[str]:
        words: list[str] = []
        while True:
            if self.token.kind is Kind.WORD:
                words.append(units.spelling(self.advance().text, words[-1] if words else sign))
                self.take(".")
            elif self.at("/", "-") and self.peek(1).kind is Kind.WORD:
                words += ["/"] if self.advance().text == "/" else []
            elif words and self.take("^", "**"):
                power = self.raw_group("{", "}") if self.at("{") else self.advance().text
                if not (power.removeprefix("-").isdecimal() and len(power) <= 2):
                    raise UnreadableAnswer("its unit has a power that is not a small integer")
                words += ["^", power]
            elif words[-1:] and self.at("/") and self.peek(1).kind is Kind.LETTER:
                words += [self.advance().text, self.advance().text]
            else:
                return words

    def _phrase(self) -> Tree:
        words = []
        while self.token.kind is Kind.WORD:
            words.append(self.advance().text)
            if self.at("-", ".") and self.peek(1).kind in (Kind.WORD, Kind.LETTER):
                self.advance()
                words.append(self.advance().text)
        return read_phrase(" ".join(words))

    def _braces(self) -> Tree:
        """A set, a dict, set-builder notation, or a mere TeX group."""
        opening = self.advance().text
        closing = opening.replace("{", "}")
        if opening == r"\{" and self._skip_set_builder():
            conditions = self._items()
            self.expect(closing)
            return conditions[0] if len(conditions) == 1 else Combination("and", tuple(conditions))
        items = self._items()
        if len(items) == 1 and self.take(r"\over"):
            items = [tree.divide(items[0], self.sum())]
        elif len(items) == 1 and self.take(r"\choose"):
            items = [tree.apply("binomial", items[0], self.sum())]
        self.expect(closing)
        if items and all(isinstance(item, Relation) for item in items):
            return _bare_list(items)
        if opening == "{" and len(items) == 1 and not isinstance(items[0], Group):
            return self._lift_unit(items[0])
        return Group("{}", _flatten(items))

    def _skip_set_builder(self) -> bool:
        ahead = [self.peek(offset).text for offset in range(1, 4)]
        head = 3 if ahead[:2] == ["in", "ℝ"] else 1
        if self.token.kind is not Kind.LETTER or self.peek(head).text not in ("|", ":"):
            return False
        if not any(token.text in _RELATIONS for token in self.tokens[self.position + head :]):
            return False
        self.position += head + 1
        return True

    def _matrix(self) -> Tree:
        name = self.advance().text[len(r"\begin{") : -1]
        if name not in _MATRICES:
            raise UnreadableAnswer(f"it uses the {name} environment")
        if name == "array":
            self.raw_group("{", "}")
        rows: list[list[Tree]] = []
        while not self.take(rf"\end{{{name}}}"):
            rows.append([self.sum()])
            while self.take("&"):
                rows[-1].append(self.sum())
            if not self.take("\\\\") and not self.token.text.startswith(r"\end"):
                raise self.unexpected()
        return calls.matrix(rows)


def _is_key(item: Tree) -> bool:
    return isinstance(item, Symbol | Words) and item != tree.PI


def _is_row(item: Tree, outer: str) -> bool:
    """`[[1, 2]]` is a matrix of one row; other lone items are merely bracketed."""
    return isinstance(item, Group) and item.brackets == outer != "()"


def _is_condition(item: Tree) -> bool:
    if isinstance(item, Relation):
        return set(item.signs) != {"="}
    return isinstance(item, Combination)


def _flatten(items: Sequence[Tree]) -> tuple[Tree, ...]:
    """`1, 2 and 3` is one list, but `x=1 and y=2, x=3 and y=4` is two solutions."""
    flat: list[Tree] = []
    for item in items:
        if isinstance(item, Group) and not item.brackets and not _is_system(item):
            flat.extend(item.items)
        else:
            flat.append(item)
    return tuple(flat)


def _is_system(group: Group) -> bool:
    return len({item.sides[0] for item in group.items if isinstance(item, Relation)}) > 1


def _bare_list(items: Sequence[Tree]) -> Tree:
    if not items:
        raise UnreadableAnswer("it is empty")
    if len(items) == 1:
        return items[0]
    return Group("", _solutions(items) or _flatten(items))


def _solutions(items: Sequence[Tree]) -> tuple[Tree, ...]:
    """`x=1, y=2 or x=3, y=4` is two solutions: the unknowns recur, whatever stands between."""
    flat = [
        part
        for item in items
        for part in (item.items if isinstance(item, Group) and not item.brackets else [item])
    ]
    letters = []
    for item in flat:
        match item:
            case Relation((Symbol(name), _), ("=",)):
                letters.append(name.partition("_")[0])
            case _:
                return ()
    size = len(set(letters))
    if not 1 < size < len(flat) or letters != letters[:size] * (len(flat) // size):
        return ()
    return tuple(Group("", tuple(flat[i : i + size])) for i in range(0, len(flat), size))
