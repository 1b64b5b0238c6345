"""What a loosely written prediction may have meant.

Each rewrite is a guess. It can keep an answer from being called wrong, but never makes it correct.
"""

import re
from collections.abc import Callable, Iterator

from stepmine.tasks.math import units
from stepmine.tasks.math.notation import PROSE

_AMOUNT = r"((?:\\\$)?-?[\d.,/]*\d)"
_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
_DOWNWARD = r"(?:decrease|loss|drop|less|fewer|lower|discount|deficit)"


def _without_unknown_unit(match: re.Match[str]) -> str:
    return match[0] if units.measure(match[2].lower()) and match[2] not in "NJ" else match[1]


def _as_float(match: re.Match[str]) -> str:
    return repr(int(match[1]) / int(match[2]))


_GUESSES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    # `70k`, `$2.5M`.
    (rf"^{_AMOUNT} ?{PROSE}?([kKMB]|bn)$", lambda m: f"{m[1]} * {_SCALES[m[2].lower()]}"),
    # An abbreviation that is in no table, as in `12 pcs`, `64GB`, `60 W` or `3x faster`.
    (rf"^{_AMOUNT} ?([A-Za-z]{{3,}}|[A-Za-z]?[A-Z][a-z]?|x [a-z ]+)$", _without_unknown_unit),
    (rf"^{_AMOUNT}%? +{PROSE}?{_DOWNWARD}$", r"-\1"),
    # The value again, or its working: `1/2 (0.5)`, `72 (48 + 24)`.
    (r"^(.*\S) \([-+*/\d. ]+%?\)$", r"\1"),
    # The value, and then its option's letter.
    (rf"^(.*\S) +\({PROSE}?[A-H]\)$", r"\1"),
    (rf"^(\d+) +{PROSE}?and +(\d+/\d+|\\[dt]?frac.*)$", r"\1 + \2"),
    (r"(?<=\d) ?[xX] ?(?=\d)", "*"),
    (r"^(\d+) ?C ?(\d+)$", r"\\binom{\1}{\2}"),
    (r"^(\d+) ?P ?(\d+)$", r"\\binom{\1}{\2} \2!"),
    (r"^[AP]_\{?(\d+)\}?\^\{?(\d+)\}?$", r"\\binom{\1}{\2} \2!"),
    # Digits as India and much of Europe group them.
    (r"^-?\d\d?(?:,\d\d)+,\d{3}$", lambda m: m[0].replace(",", "")),
    (r"^-?\d{1,3}(?:\.\d{3})+,\d\d?$", lambda m: m[0].replace(".", "").replace(",", ".")),
    # `print(a, b)` puts one space between values, and none after a sign.
    (r"(?<=[\w)]) (?=-[\w(])|(?<=\)) (?=\w)", ", "),
    # A column vector, set with the shortest command that looks like one.
    (r"^\\[dt]?binom(\{[^{}]+\})(\{[^{}]+\})$", r"\\begin{pmatrix} \1 \\\\ \2 \\end{pmatrix}"),
    # MATLAB's `[1, 2; 3, 4]`.
    (r"^\[[^\[\];]+(?:;[^\[\];]+)+\]$", lambda m: f"[{m[0].replace(';', '], [')}]"),
    # A float written as a fraction, rounding noise and all, as by `Fraction(0.1)` or `nsimplify`.
    (r"^(?:Fraction\()?(-?\d{1,30})(?:/|, )([1-9]\d{14,30})\)?$", _as_float),
    # sympy's `factorint`, which gives each prime with its power.
    (r"^\{\d+: \d+(?:, \d+: \d+)*\}$", lambda m: m[0][1:-1].replace(":", "**").replace(",", "*")),
    # What a numerical solver leaves of an imaginary part.
    (r" ?[-+] ?\d\.\d*e-(?:1[3-9]|[2-9]\d)\*[iI]\b", ""),
]
_COMPILED = [(re.compile(pattern), replacement) for pattern, replacement in _GUESSES]


def guesses(text: str) -> Iterator[str]:
    for pattern, replacement in _COMPILED:
        if pattern.search(text) and (guess := pattern.sub(replacement, text)) != text:
            yield guess
