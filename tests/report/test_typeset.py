import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepmine.report.typeset import typeset, typeset_answer


def formulas(parts):
    return [part["source"] for part in parts if isinstance(part, dict) and "math" in part]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (
            r"If $x$ is $\frac12$, then \(y^2\) is \[y\]",
            ["$x$", r"$\frac12$", r"\(y^2\)", r"\[y\]"],
        ),
        ("So $$a\n+ b$$ and $ 5 $ and $2 + 3$.", ["$$a\n+ b$$", "$ 5 $", "$2 + 3$"]),
        (r"\begin{align*}a&=1\\b&=2\end{align*}", [r"\begin{align*}a&=1\\b&=2\end{align*}"]),
        (r"The answer is \boxed{\frac{1}{2}}.", [r"\boxed{\frac{1}{2}}"]),
        (r"It costs $\$5$.", [r"$\$5$"]),
        ("A pen costs $5 and a cup $10, or $1.50-$2.", []),
        ("She pays $5 for it, and then $x$ more.", ["$x$"]),
        ("He has 5$ and she has 6$.", []),
        ("It is 5$ or 6$, so 3 * $4 = $<<3*4=12>>12", []),
        (r"$213.92 + $42.78 = $\boxed{256.70}$.", [r"$\boxed{256.70}$"]),
        ("```python\nprint('$a$')\n```", []),
        (r"$\nosuchcommand{1}$ but $x$", ["$x$"]),
        ("$" + r"\sqrt" * 300 + " x$", []),
    ],
)
def test_formulas_are_found_and_prices_are_not(text, found):
    assert formulas(typeset(text)) == found


def test_a_figure_is_set_apart():
    before, figure, after = typeset('Find it. [asy]label("$A$");[/asy] Why?')
    assert (before, figure["figure"], after) == ("Find it. ", 'label("$A$");', " Why?")


def test_an_answer_needs_no_dollars_and_loses_nothing():
    assert formulas(typeset_answer(r"\frac{3}{8}")) == [r"\frac{3}{8}"]
    assert formulas(typeset_answer("10{,}000")) == ["10{,}000"]
    assert typeset_answer("x = 1; y < 2") == ["x = 1; y < 2"]
    (percent,) = typeset_answer("2^3% or 9")
    assert "%" in json.dumps(percent["math"])
    assert "9" in json.dumps(percent["math"])


def test_no_link_colour_or_id_gets_through():
    (part,) = typeset(r"$\color{white}x \eqref{a} \textbf{b<i>}$")
    written = json.dumps(part["math"])
    assert not any(word in written for word in ('"a"', "href", "color", '"b"'))
    assert "b<i>" in written


PIECES = [
    "$",
    "$$",
    r"\(",
    r"\)",
    r"\[",
    r"\]",
    "{",
    "}",
    r"\frac",
    r"\boxed",
    "x",
    " ",
    "5",
    "<",
    "&",
]


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "[asy]", "[/asy]", "```\n"]), max_size=14).map("".join))
def test_the_parts_are_the_whole_text(text):
    assert "".join(p if isinstance(p, str) else p["source"] for p in typeset(text)) == text
