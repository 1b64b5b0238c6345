"""Finding the formulas and figures in a text, and turning the formulas into MathML.

The result is data, and never markup: a list of parts, each a plain string or a dict. The page makes
elements of it. A formula that cannot be converted stays as it was written.
"""

import re
from html.parser import HTMLParser
from typing import Any

from math_core import LatexError, LatexToMathML

Part = str | dict[str, Any]
Element = list[Any]
"""A MathML element: its tag, its attributes, its style, and then its children."""

_LONGEST_FORMULA, _LONGEST_ANSWER, _DEEPEST = 2000, 300, 50
_BRACED = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*\}"
_PART = re.compile(
    r"```\w*\n(?P<fenced>.*?)\n?```"
    r"|\[asy\](?P<figure>.*?)(?:\[/asy\]|\Z)"
    r"|\$\$(?P<block>.+?)\$\$|\\\[(?P<bracketed>.+?)\\\]"
    r"|(?P<environment>\\begin\{(?P<name>(?:align|equation|eqnarray|gather|tabular|array)\*?)\}"
    r".+?\\end\{(?P=name)\})"
    r"|\\\((?P<inline>.+?)\\\)"
    rf"|(?P<box>\\boxed{_BRACED})"
    r"|(?P<dollar>\\\$)"
    r"|\$(?P<dollars>(?:\\.|[^$\\])+)\$(?!\d)",
    re.DOTALL,
)
_LATEX = re.compile(r"\\[a-zA-Z%$!,{]|\^|_\{|\{,\}")
_WORDS = re.compile(r"\b[a-z]{3,} [a-z]{2,}\b")
_SAME = {"tabular": "array", "eqnarray": "align", "eqnarray*": "align*"}
_ENVIRONMENT = re.compile(r"(\\(?:begin|end)\{)(tabular|eqnarray\*?)\}")
_MACROS = {"dotsb": r"\cdots", "dotsm": r"\cdots", "mbox": r"\text{#1}", "allowbreak": ""}
_CONVERTER = LatexToMathML(macros=_MACROS, fancy_error=False, allow_unreliable_rendering=True)

_TAGS = frozenset(
    {
        *("math", "mi", "mn", "mo", "mtext", "mspace", "mrow", "mfrac", "msqrt", "mroot"),
        *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mmultiscripts"),
        *("mprescripts", "mtable", "mtr", "mtd", "mpadded", "mphantom", "menclose"),
    }
)
_ATTRIBUTES = frozenset(
    {
        *("display", "displaystyle", "scriptlevel", "mathvariant", "form", "stretchy", "symmetric"),
        *("lspace", "rspace", "minsize", "maxsize", "accent", "accentunder", "linethickness"),
        *("width", "notation"),
    }
)
_STYLE = re.compile(r"(text-align|justify-items|(?:padding|border)-\w+): ?([\w. ]+)")


def typeset(text: str) -> list[Part]:
    """Prose, with formulas between dollars or brackets. Prices are left alone."""
    parts, done, start = list[Part](), 0, 0
    while match := _PART.search(text, start):
        if _is_money(match):
            start = match.end() - 1  # The second dollar sign may yet open a formula.
            continue
        if part := _part(match):
            parts += [text[done : match.start()], part]
            done = match.end()
        start = match.end()
    return [part for part in (*parts, text[done:]) if part]


def typeset_answer(text: str) -> list[Part]:
    """An answer or a gold, which may be LaTeX with no dollars around it."""
    if len(text) > _LONGEST_ANSWER or not _LATEX.search(text):
        return [text]
    if re.search(r"(?<!\\)\$|\\[(\[]", text.replace("\\\\", "")):
        return typeset(text)
    return [_formula(text, text, is_block=False) or text]


def _is_money(match: re.Match[str]) -> bool:
    """Whether two dollar signs are those of prices, as in `$5 or $ 6` and `5$ or 6$`."""
    if not (between := match["dollars"]) or _LATEX.search(between):
        return False
    is_before = between[0].isdigit() and between[-1].isspace()
    is_after = match.string[match.start() - 1 : match.start()].isdigit() and between[0] in " .,"
    return is_before or is_after or bool(_WORDS.search(between))


def _part(match: re.Match[str]) -> Part | None:
    if kind := next((kind for kind in ("fenced", "figure") if match[kind] is not None), None):
        return {kind: match[kind].strip("\n"), "source": match[0]}
    if match["dollar"]:
        return "$"
    block = match["block"] or match["bracketed"] or match["environment"]
    latex = block or match["inline"] or match["box"] or match["dollars"]
    return _formula(latex, match[0], is_block=bool(block))


def _formula(latex: str, source: str, *, is_block: bool) -> Part | None:
    if len(latex) > _LONGEST_FORMULA:
        return None
    latex = re.sub(r"(?<!\\)%", r"\\%", latex)  # As a comment, it would hide the rest.
    latex = _ENVIRONMENT.sub(lambda found: f"{found[1]}{_SAME[found[2]]}}}", latex)
    reader = _MathReader()
    try:
        reader.feed(_CONVERTER.convert_with_local_state(latex, displaystyle=is_block))
    except (LatexError, RecursionError):
        return None
    return {"math": reader.root[0], "source": source}


class _MathReader(HTMLParser):
    """Keeps the known elements, attributes and styles. Of any other element, only its contents."""

    def __init__(self) -> None:
        super().__init__()
        self.root: Element = []
        self._open = [self.root]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if len(self._open) > _DEEPEST:
            raise RecursionError
        parent = self._open[-1]
        if tag in _TAGS:
            kept = {name: value for name, value in attrs if name in _ATTRIBUTES}
            parent.append([tag, kept, dict(_STYLE.findall(dict(attrs).get("style") or ""))])
        self._open.append(parent[-1] if tag in _TAGS else parent)

    def handle_endtag(self, tag: str) -> None:
        self._open.pop()

    def handle_data(self, data: str) -> None:
        self._open[-1].append(data)
