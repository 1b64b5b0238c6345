"""Recursive descent over arithmetic. No token is read twice, so the time is linear."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from fractions import Fraction

from stepmine.tasks.math import calls, tree
from stepmine.tasks.math.cursor import Cursor
from stepmine.tasks.math.decimals import read_decimal
from stepmine.tasks.math.tokens import Kind, Token
from stepmine.tasks.math.tree import Apply, Combination, Matrix, Number, Symbol, Tree, apply

_SIGNS = ("+", "-", "±", "∓")
_FENCES = {r"\lfloor": (r"\rfloor", "floor"), r"\lceil": (r"\rceil", "ceiling"), "|": ("|", "abs")}
_OPENINGS = frozenset({"(", "[", "{", r"\frac", r"\binom", r"\lfloor", r"\lceil"})
_FIGURES = (r"\angle", r"\triangle", r"\overline", r"\vec", r"\overrightarrow", r"\bar", r"\hat")
_CURRENCIES = ("$", "€", "£", "¥")
_REPEATING = re.compile(r"(\d*)\.(\d*)\D+(\d+)\D?")
_DEGREE = tree.divide(tree.PI, tree.integer(180))


class ExpressionParser(Cursor, ABC):
    def __init__(self, tokens: list[Token], *, tight_division: bool, in_array: bool) -> None:
        super().__init__(tokens)
        self.tight_division = tight_division
        self.in_array = in_array
        self.met_loose_division = False
        self.unit = ""  # A currency or degree sign met inside the current expression.
        self._in_angle = False
        self._in_bars = False

    @abstractmethod
    def structure(self) -> Tree:
        """Read something bracketed, or anything else that is not arithmetic."""

    @abstractmethod
    def arguments(self) -> list[Tree]:
        """Read `(a, b, ...)`."""

    def sum(self) -> Tree:
        terms = [self._product()]
        if not tree.is_scalar(terms[0]) and self.take("-"):
            return Combination("without", (terms[0], self._product()))
        while self.at(*_SIGNS):
            terms.append(self._product())
        return terms[0] if len(terms) == 1 else apply("add", *terms)

    def _product(self) -> Tree:
        factors = [self._signed()]
        while True:
            if self.take("*"):
                factors.append(self._signed())
            elif self.at("/") and self.peek(1).kind is not Kind.WORD:
                self.advance()
                factors.append(tree.reciprocal(self._divisor()))
            elif self.take("//"):
                self.descend()
                factors = [apply("floor", tree.divide(_multiply(factors), self._signed()))]
            elif self._at_factor():
                after_digits = self.peek(-1).text.isdigit() and self.at(r"\frac")
                factor = self._power()
                if after_digits and (mixed := _mixed_number(factors[-1], factor)):
                    factors[-1] = mixed
                else:
                    factors.append(factor)
            else:
                return _multiply(factors)

    def _divisor(self) -> Tree:
        """`1/2x` has two readings; `tight_division` asks for 1/(2x)."""
        factors = [self._signed()]
        self.met_loose_division |= self._at_factor()
        while self.tight_division and self._at_factor():
            factors.append(self._power())
        return _multiply(factors)

    def _at_factor(self) -> bool:
        kind, text = self.token[:2]
        if kind is Kind.NUMBER:
            return self.peek(-1).kind is not Kind.NUMBER and self.peek(-1).text != "°"
        if kind is Kind.SIGN:
            bar = text == "|" and not self._in_bars
            return bar or text in _OPENINGS or text.startswith(r"\begin")
        return kind in (Kind.LETTER, Kind.FUNCTION)

    def _signed(self) -> Tree:
        sign = self.take(*_SIGNS, *_CURRENCIES)
        if sign is None:
            return self._power()
        self.descend()
        operand = self._signed()
        self.depth -= 1
        if sign in _CURRENCIES:
            self.unit = sign
        elif sign != "+":
            return tree.negative(operand) if sign == "-" else apply(sign, operand)
        return operand

    def _power(self) -> Tree:
        depth = self.depth
        self.descend()
        base = self._atom()
        while sign := self.take("!", "°", "^", "**"):
            self.descend()
            if sign == "!":
                base = apply("factorial2" if self.take("!") else "factorial", base)
            elif sign == "°" and self._in_angle:
                base = apply("multiply", base, _DEGREE)
            elif sign == "°":
                self.unit = sign
            elif sign == "**":
                base = apply("pow", base, self._signed())
            else:
                # Python's (-8)**(1/3) is complex, while a written (-8)^{1/3} is -2.
                positive = isinstance(base, Number) and base.value > 0
                base = apply("pow" if positive else "power", base, self._exponent())
        self.depth = depth
        return base

    def _exponent(self) -> Tree:
        if self.take("-"):
            self.descend()
            return tree.negative(self._exponent())
        exponent = self._atom()
        if self.take("^"):
            self.descend()
            return apply("power", exponent, self._exponent())
        return exponent

    def _atom(self) -> Tree:
        kind, text = self.token[:2]
        if kind is Kind.NUMBER:
            return self._number(self.advance().text)
        if kind is Kind.LETTER:
            return self._symbol()
        if kind is Kind.FUNCTION:
            self.advance()
            if text in calls.CONSTRUCTORS:
                return calls.construct(text, self.arguments())
            return self._function(calls.FUNCTIONS[text])
        if self.take(r"\frac"):
            return tree.divide(self._tex_argument(), self._tex_argument())
        if self.take(r"\binom"):
            return apply("binomial", self._tex_argument(), self._tex_argument())
        if self.take(*_FENCES):
            closing, function = _FENCES[text]
            outer, self._in_bars = self._in_bars, text == "|"
            content = self.sum()
            self._in_bars = outer
            self.expect(closing)
            return apply(function, content)
        if self.take(*_FIGURES):
            return self._figure(text)
        outer, self._in_bars = self._in_bars, False
        content = self.structure()
        self._in_bars = outer
        return content

    def _tex_argument(self) -> Tree:
        self.split_digit()
        self.descend()
        argument = self._atom()
        self.depth -= 1
        return argument

    def _number(self, text: str) -> Tree:
        if ("\\" in text or "(" in text) and (match := _REPEATING.fullmatch(text)):
            whole, fixed, repeated = match.groups()
            value = int(whole + fixed or 0) + Fraction(int(repeated), 10 ** len(repeated) - 1)
            return Number(value / 10 ** len(fixed))
        mantissa, _, exponent = text.lower().partition("e")
        if len(exponent.lstrip("+-")) <= 3:
            return read_decimal(text, in_array=self.in_array)
        scale = apply("pow", tree.integer(10), tree.integer(int(exponent)))
        # Negative `places` say that the last digits are not shown, so rounding there is no error.
        shown = read_decimal(mantissa)
        shown = replace(shown, places=shown.places - max(int(exponent), 0))
        return apply("multiply", shown, scale)

    def _symbol(self) -> Symbol:
        is_argument = self.peek(-1).text in (r"\frac", "^", "sqrt") or self.token.text == "pi"
        _, name, _, run = self.advance()
        if self.take("_"):
            name += "_" + (self.raw_group("{", "}") if self.at("{") else self.advance().text)
        elif self.token.text.isdigit() and not self.token.spaced and not is_argument:
            name += "_" + self.advance().text  # Python spells x_1 as x1.
        while self.take("'"):
            name += "'"
        # `p(x)` is a product, unless it is being defined.
        defined = self.peek(2).text == ")" and (
            self.peek(3).text == "=" or (self.peek(3).text, self.peek(-3).text) == (",", "Eq")
        )
        if self.at("(") and (defined or name in ("f", "g")):
            if self.peek(2).text == "^" and {"+", "-"} & {self.peek(n).text for n in (3, 4)}:
                return Symbol(f"{name}({self.raw_group('(', ')')})")  # A limit, as in `f(0^+)`.
            start, arguments = self.position, tuple(self.arguments())
            name += "".join(token.text for token in self.tokens[start : self.position])
            return Symbol(name, arguments=arguments)
        # `P(3)` and `φ(n)` are more likely functions than products.
        is_applied = self.at("(") and self.peek(2).text == ")" and name not in tree.CONSTANTS
        return Symbol(name, f"{name}(" if is_applied else run)

    def _figure(self, command: str) -> Symbol:
        """A named segment, vector or angle is one unknown."""
        name = self.raw_group("{", "}") if self.at("{") else self._symbol().name
        while command in (r"\angle", r"\triangle") and self.token.kind is Kind.LETTER:
            name += self._symbol().name
        return Symbol(f"{command} {name}")

    def _function(self, name: str) -> Tree:
        if name == "sqrt":
            if not self.take("["):
                return calls.function(name, [self._tex_radicand()])
            index = self.sum()
            self.expect("]")
            return apply("root", self._tex_radicand(), index)
        base = [self._log_base()] if name == "log" and self.take("_") else []
        exponent = self._exponent() if self.take("^") else None
        if exponent == tree.integer(-1) and name in calls.TRIGONOMETRIC:
            name, exponent = "a" + name, None
        outer, self._in_angle = self._in_angle, name in calls.TRIGONOMETRIC
        args = self.arguments() if self.at("(") else [self._bare_argument()]
        self._in_angle = outer
        result = calls.function(name, [*args, *base])
        return result if exponent is None else apply("power", result, exponent)

    def _tex_radicand(self) -> Tree:
        self.descend()
        radicand = tree.negative(self._atom()) if self.take("-") else self._atom()
        self.depth -= 1
        return radicand

    def _log_base(self) -> Tree:
        # `\log_28` has no other argument, while `log_10 x` has.
        if self.peek(1).kind is Kind.END or self.peek(1).text in ("+", "-", ",", ")", "}"):
            self.split_digit()
        self.descend()
        return self._atom()

    def _bare_argument(self) -> Tree:
        """The `3x` of `\\sin 3x \\cos x`."""
        if self.at("{", r"\{"):
            # sympy writes the square of a logarithm as `\ln{(x)}^2`.
            return self._atom() if self.peek(1).text == "(" else self._power()
        factors = [self._signed()]
        while self._at_factor() and self.token.kind is not Kind.FUNCTION:
            factors.append(self._power())
        return _multiply(factors)


def _multiply(factors: list[Tree]) -> Tree:
    if len(factors) == 1:
        return factors[0]
    *scales, last = factors
    if isinstance(last, Matrix):
        return calls.matrix([[apply("multiply", *scales, x) for x in row] for row in last.rows])
    return apply("multiply", *factors)


def _mixed_number(whole: Tree, part: Tree) -> Number | None:
    match whole, part:
        case Number(units), Apply(
            "multiply", (Number(top), Apply("reciprocal", (Number(bottom),)))
        ):
            if 0 < top < bottom and top.denominator == bottom.denominator == 1:
                return Number(units + top / bottom if units >= 0 else units - top / bottom)
    return None
