"""Properties of the parser and the comparison, with sympy and Python as independent printers."""

from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from stepmine.tasks.math import gold_fault
from stepmine.tasks.math.compare import compare
from stepmine.tasks.math.decimals import compare_plain
from stepmine.tasks.math.judge import judge
from stepmine.tasks.math.parser import parse

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

x, y = sympy.symbols("x y")
rationals = st.fractions(-99, 99, max_denominator=12).map(sympy.Rational)
roots = st.integers(2, 30).map(sympy.sqrt)


def expressions(*atoms):
    def grow(inner):
        pairs = st.tuples(inner, inner)
        return st.one_of(
            pairs.map(lambda pair: pair[0] + pair[1]),
            pairs.map(lambda pair: pair[0] * pair[1]),
            pairs.map(lambda pair: pair[0] / (pair[1] ** 2 + 2)),
            st.tuples(inner, st.integers(2, 3)).map(lambda pair: pair[0] ** pair[1]),
        )

    return st.recursive(st.one_of(rationals, roots, st.sampled_from(atoms)), grow, max_leaves=5)


def latex(expression):
    return sympy.latex(expression, ln_notation=True)


constants = expressions(sympy.pi, sympy.E, sympy.log(3), sympy.sin(1))
formulas = expressions(x, y, sympy.pi, sympy.cos(x), sympy.Abs(y - 2), sympy.exp(x))


@seeded
@given(formulas)
def test_latex_equals_what_sympy_prints_in_any_form(formula):
    assert judge(latex(formula), str(formula)) == "correct"
    assert judge(latex(formula), str(sympy.expand(formula))) == "correct"


@seeded
@given(formulas, st.integers(0, 200))
def test_any_exact_difference_is_wrong(formula, places):
    assert judge(latex(formula), f"{formula} + 1/10**{places}") == "wrong"


@seeded
@given(constants)
def test_a_float_is_correct_and_its_near_misses_are_wrong(constant):
    value = float(constant.evalf(40))
    assume(1e-9 < abs(value) < 1e9)
    assert judge(latex(constant), repr(value)) == "correct"
    for miss in (value + 1, value * 100, -value):
        assert judge(latex(constant), repr(miss)) == "wrong"
    assert judge(latex(constant), repr(value * (1 + 1e-8))) != "correct"
    if abs(value) < 10:  # A larger whole number may be this, rounded.
        assert judge(latex(constant), repr(value * (1 + 1e-6))) == "wrong"


@seeded
@given(st.fractions(1, 1000, max_denominator=99), st.integers(1, 12))
def test_a_rounding_is_never_wrong_and_two_more_in_its_last_place_is(value, places):
    rounded = f"{float(value):.{places}f}"
    assume(Fraction(rounded) != value and not rounded.endswith("0"))
    allowed = {"correct"} if places >= 5 else {"correct", "undecided"}
    assert judge(rounded, str(value)) in allowed
    assert judge(str(value), rounded) != "wrong"
    miss = str(Decimal(rounded) + 2 * Decimal(10) ** -places)
    if places < 9 and not miss.endswith("0"):  # Else it may be a float's noise, or coarser.
        may_be_a_solvers = abs(Fraction(miss) - value) <= value / 10**7
        expected = "undecided" if may_be_a_solvers else "wrong"
        assert judge(miss, str(value)) == judge(str(value), miss) == expected


decimals = st.one_of(st.integers(), st.floats(allow_nan=False, allow_infinity=False)).map(repr)


@seeded
@given(decimals, st.one_of(decimals, st.floats(0, 1e-8)))
def test_the_shortcut_for_plain_numbers_agrees_with_the_parser(gold, other):
    predicted = other if isinstance(other, str) else repr(float(gold) * (1 - other))
    assert compare_plain(gold, predicted) is compare(parse(gold)[0], parse(predicted)[0])


@st.composite
def unions(draw):
    ends = sorted(draw(st.sets(st.integers(-4, 4), min_size=2, max_size=6)))
    pairs = zip(ends[::2], ends[1::2], strict=False)
    parts = [sympy.Interval(*pair, draw(st.booleans()), draw(st.booleans())) for pair in pairs]
    return sympy.Union(*parts)


@seeded
@given(unions(), unions())
def test_sets_of_reals_compare_as_sympy_does(first, second):
    assert judge(latex(first), str(first)) == "correct"
    assert judge(latex(first), str(first.as_relational(x))) == "correct"
    assert judge(latex(first), str(second)) == ("correct" if first == second else "wrong")


@seeded
@given(st.lists(rationals, min_size=3, max_size=5, unique=True), st.data())
def test_order_matters_in_a_tuple_and_not_in_a_list(values, data):
    assume(all(b - a > 0.5 for a, b in pairwise(sorted(values))))  # None is another, rounded.
    shuffled = data.draw(st.permutations(values))
    listed = ", ".join(map(latex, values))
    assert judge(listed, str(shuffled)) == "correct"
    assert judge(listed, str(shuffled[1:])) == "wrong"
    assert (judge(f"({listed})", str(tuple(shuffled))) == "correct") == (shuffled == values)


PIECES = (
    r"0 1 23 4.5 1e9 x y e i pi oo + - * / ^ _ ! , : = < \le ( ) [ ] { } \{ \} | & % $ ° \\ \pm "
    r"\frac \sqrt \sin \log \text{ \boxed{ \cup \in \begin{pmatrix} \end{pmatrix} or and cm is "
    r"Eq( Interval( Matrix( A apples ² ½ ' ; (1) f( N \mu 万 ① \pir"
)
noise = st.one_of(
    st.lists(st.sampled_from([*PIECES.split(), " ", "\n"]), max_size=8).map("".join),
    st.text(max_size=12),
)


@settings(seeded, max_examples=800)
@given(noise, noise)
def test_any_text_gets_a_verdict_and_any_accepted_gold_equals_itself(gold, predicted):
    verdict = judge(gold, predicted)
    if gold_fault(gold) is None:
        assert verdict != "bad_gold"
        assert judge(gold, gold) == "correct"
    else:
        assert verdict != "wrong"
