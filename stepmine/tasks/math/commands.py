"""Mend LaTeX whose spaces were stripped, so that a command runs into what follows: `2\\pir`."""

import re

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi psi "
    "omega Delta Gamma Omega Phi ell pi"
)
_FUNCTIONS = (
    "arcsin arccos arctan arccot arcsec arccsc sinh cosh tanh coth sech csch "
    "sin cos tan cot sec csc ln lg log exp sqrt max min gcd"
)
_SIGNS = (
    "cdot times div pm mp le leq leqq leqslant ge geq geqq geqslant ne neq lt gt approx in notin "
    "cup cap setminus backslash mid vert lvert rvert land lor wedge vee lfloor rfloor lceil rceil "
    "langle rangle angle triangle circ quad qquad forall infty varphi varepsilon vartheta"
)
# Commands of their own, which only begin like one of those.
_OTHERS = (
    "int intop inf input index neg lneq lneqq lnot lnsim pmod pmb cdots cdotp cosec "
    "sinc arcsinh arccosh arctanh gets less left cupdot minus null circeq circle approxeq divide"
)
_BEGINNINGS = sorted(f"{GREEK} {_FUNCTIONS} {_SIGNS}".split(), key=len, reverse=True)
_WHOLE = frozenset([*_BEGINNINGS, *_OTHERS.split()])
_GLUED = re.compile(
    rf"({'|'.join(_BEGINNINGS)})"
    r"([A-Za-z]{1,3}|[A-Z]{4}|[a-z]?(?:sin|cos|tan|cot|ln|log)[a-z]?|[a-z]?(?:or|and)[a-z]?)"
)
_COMMAND = re.compile(r"\\\\|\\([A-Za-z]{3,})")
_JOINER = re.compile(r"(?<=[\d})\]])(or|and)(?=[A-Za-z](?:[=<>]|\\[gln]e))")


def with_spaces(text: str) -> str:
    """Part each unknown command that is a known one and a few letters, and `x=1orx=2`."""
    if "or" in text or "and" in text:
        text = _JOINER.sub(r" \1 ", text)
    return _COMMAND.sub(_parted, text) if "\\" in text else text


def _parted(command: re.Match[str]) -> str:
    if command[1] is None or command[1] in _WHOLE or not (glued := _GLUED.fullmatch(command[1])):
        return command[0]
    rest = re.sub("or|and", r" \g<0> ", glued[2])
    if glued[1] in _FUNCTIONS.split():  # `\sinxe^x` and `\cosxdx` take only the `x`.
        rest = re.sub("(?<=^[a-z])(?=e$|d[a-z]$)", "*", rest)
    return f"\\{glued[1]} {rest}"
