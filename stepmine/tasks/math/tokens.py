"""Split cleaned text into tokens. LaTeX and Python spellings of one thing give one token."""

import re
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from stepmine.tasks.math import units
from stepmine.tasks.math.calls import CONSTRUCTORS, FUNCTIONS
from stepmine.tasks.math.commands import GREEK
from stepmine.tasks.math.notation import PROSE
from stepmine.tasks.math.tree import UnreadableAnswer
from stepmine.tasks.math.words import NUMBER_WORDS


class Kind(Enum):
    NUMBER = auto()
    LETTER = auto()
    WORD = auto()
    FUNCTION = auto()
    SIGN = auto()
    END = auto()


class Token(NamedTuple):
    kind: Kind
    text: str
    spaced: bool = False
    source: str = ""
    """How a sign was spelt, or the letters around a letter if they may be a name."""


_TOKEN = re.compile(
    rf"""(?P<space>\s*)(?:
      (?P<number>[0-9]*\.[0-9]*(?:\\(?:overline|bar)\s*(?:\{{[0-9]+\}}|[0-9])|\([0-9]+\)(?![\w(]))
        |(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<command>\\(?:begin|end)\s*\{{\w+\}}|\\mathbb\s*(?:\{{\w\}}|\w)|\\[A-Za-z]+|\\.)
    | (?P<name>{PROSE}?(?:Interval\.\w+|(?:u?int|float|complex|log)[0-9]+(?=\()|Point[23]D
        |[A-Za-z]{{2,}}(?:_[A-Za-z]\w*)+|[A-Za-z]+(?:'[st]\b)?|[^\W\dA-Za-z_]+))
    | (?P<sign>\*\*|//|[<>=]=|!=(?!=)|\+/-|\S))""",
    re.VERBOSE | re.DOTALL,
)
_SIGNS = {
    spelling: sign
    for sign, spellings in {
        "*": r"\cdot \times \ast", "/": r"\div", "±": r"\pm +/-", "∓": r"\mp", "=": "==",
        "<=": r"\le \leq \leqslant \leqq", ">=": r"\ge \geq \geqslant \geqq", "<": r"\lt",
        ">": r"\gt", "!=": r"\ne \neq", "≈": r"\approx", "in": r"\in", "∪": r"\cup \bigcup U",
        "∩": r"\cap", "without": r"\setminus \backslash", "and": r"\land \wedge and AND",
        "or": r"\lor \vee or OR", "|": r"\vert \lvert \rvert \mid", "(": r"\langle",
        ")": r"\rangle", "[": r"\lbrack", "]": r"\rbrack", r"\{": r"\lbrace", r"\}": r"\rbrace",
        "$": r"\$ \textdollar", "£": r"\pounds", "€": r"\euro", ":": r"\colon", ",": ";",
        r"\frac": r"\dfrac \tfrac \cfrac \nicefrac frac", r"\binom": r"\dbinom \tbinom binom",
        "∅": r"\emptyset \varnothing \empty EmptySet", "ℝ": r"\mathbb{R} \mathbbR \R Reals",
    }.items()
    for spelling in spellings.split()
}  # fmt: skip
_LETTERS = {name: name for name in GREEK.split()} | {
    "varphi": "phi", "varepsilon": "epsilon", "vartheta": "theta", "lamda": "lambda", "Pi": "pi",
    **dict.fromkeys(["infty", "oo", "inf", "Inf", "infinity", "Infinity"], "oo"),
}  # fmt: skip
_ARITHMETIC = frozenset({"+", "-", "*", "/", "^", "**", "±"})
_BOUNDARIES = frozenset({",", "=", "≈", "and", "or", ":"})
# `2sinx` and `kpi` hold a name that is no product of its letters.
_GLUED = re.compile(
    r"(?<![\\A-Za-z])([a-z]?)"
    r"((?:arc)?(?:sin|cos|tan)|cot|sec(?=[xy])|csc|ln|log|sqrt|(?<=[kmn])pi|pi(?=r))"
    r"((?<!pi)[abxy]|(?<!log)(?=[0-9])|(?<=pi)r?)(?![A-Za-z(])"
)
_CLASS_NAME = re.compile(r"[A-Z][a-z]{3}[A-Za-z]+")  # As sympy prints `GoldenRatio`.
_SHORT_WORDS = frozenset({"no", "is", "of", "to", "in", "on", "at", "it", "an", "up", "sq", "cu"})


def tokenize(text: str) -> list[Token]:
    """The last token is END."""
    tokens: list[Token] = []
    algebra = False  # Whether this side of this item has a variable so far.
    text = _GLUED.sub(r"\1 \2 \3", text)
    for match in _TOKEN.finditer(text.rstrip()):
        kind, spaced = match.lastgroup, bool(match["space"])
        piece = match[kind or 0]
        bare = piece.lstrip("\\" + PROSE)
        if kind == "command":
            piece = "".join(piece.split()) or piece
        rest = text[match.end() : match.end() + 4]
        previous = tokens[-1] if tokens else Token(Kind.SIGN, ",")
        sign = _SIGNS.get(piece.lstrip(PROSE))
        if kind == "number":
            tokens.append(Token(Kind.NUMBER, piece, spaced))
        elif sign and (piece != "U" or previous.text in (")", "]")):
            tokens.append(Token(Kind.SIGN, sign, spaced, piece))
        elif (kind == "command" and bare in FUNCTIONS) or _is_call(bare, rest):
            tokens.append(Token(Kind.FUNCTION, bare, spaced))
        elif bare in _LETTERS:
            tokens.append(Token(Kind.LETTER, _LETTERS[bare], spaced))
        elif kind != "name":
            tokens.append(Token(Kind.SIGN, piece, spaced))
        elif _is_word(piece, spaced, previous, rest, algebra):
            tokens.append(Token(Kind.WORD, bare, spaced))
        elif _CLASS_NAME.fullmatch(bare):
            raise UnreadableAnswer(f"it uses {bare[:20]}, which is not a known name")
        else:
            run = "" if _is_plain_product(bare) else bare
            tokens.extend(Token(Kind.LETTER, c, spaced and not i, run) for i, c in enumerate(bare))
            algebra = algebra or bare not in "ei"
        if tokens[-1].text in _BOUNDARIES:
            algebra = False
    return [*tokens, Token(Kind.END, "")]


def _is_call(name: str, rest: str) -> bool:
    """Whether a name is a function here: `sec` and `min` are also units, `floor` also a noun."""
    if rest.startswith(("(", "{")):
        return name in FUNCTIONS or name in CONSTRUCTORS
    return name in ("sqrt", "sin", "cos", "tan", "cot", "csc", "ln", "log") and bool(rest.strip())


def _is_word(piece: str, spaced: bool, previous: Token, rest: str, algebra: bool) -> bool:
    """Tell a word (`apples`, `cm`) from a product of variables (`xy`, `abc`)."""
    name = piece.lstrip(PROSE)
    after_amount = previous.kind is not Kind.SIGN or previous.text in (")", "}", "°")
    in_unit = previous.kind is Kind.WORD or (previous.text == "/" and not algebra)
    if piece.startswith(PROSE):
        return len(name) > 1 or in_unit or (after_amount and _is_unit_letter(name, spaced))
    if not name.isascii() or not name.isalpha():
        return True
    if previous.kind is Kind.WORD or (previous.text == "°" and name in "CF"):
        return True
    if len(name) == 1:
        return False
    if name == "is" and spaced:
        return True
    if previous.text in (r"\angle", r"\triangle") or _is_alphabet_run(name):
        return False
    if len(name) > 2 and rest.startswith("("):
        raise UnreadableAnswer(f"it calls {name}, which is not a known function")
    if name == "mg" and (previous.kind is not Kind.NUMBER or rest.startswith("(")):
        return False  # A weight.
    following = rest.lstrip()[:1]
    if units.is_unit(name) and (after_amount or in_unit) and not algebra:
        return len(name) > 2 or following not in ("+", "-", "*")
    if units.is_symbol(name) and after_amount and spaced and not algebra:
        return following not in ("+", "-")
    if previous.text in _ARITHMETIC or (after_amount and not spaced):
        is_long = len(name) > 3 or name in NUMBER_WORDS  # As in `twenty-one` or `$5/ticket`.
        return previous.text in ("-", "/") and is_long and not spaced
    if following in _ARITHMETIC and not re.match(r"[-/][a-z]{3}", rest):
        return False
    if name.lower() in _SHORT_WORDS:
        return not algebra
    if name.isupper():
        return not after_amount
    return name.istitle() or (len(name) > 2 and any(vowel in name for vowel in "aeiouy"))


def _is_unit_letter(name: str, spaced: bool) -> bool:
    return units.is_unit(name) or units.is_symbol(name) or (spaced and name.isupper())


def _is_plain_product(name: str) -> bool:
    """Algebra writes `ab` and `xy` in the alphabet's order. `th` and `kWh` may be names."""
    in_order = list(name) == sorted(set(name)) and name.islower() and len(name) <= 3
    return len(name) == 1 or (in_order and name not in ("st", "dx", "dt", "dy", "cis"))


def _is_alphabet_run(name: str) -> bool:
    codes = sorted(map(ord, name))
    consecutive = all(second - first == 1 for first, second in pairwise(codes))
    return consecutive and name.islower() and len(name) > 2
