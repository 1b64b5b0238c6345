"""Normalise an answer's text: remove formatting that does not change its meaning."""

import re
import unicodedata

from stepmine.tasks.math.commands import with_spaces

PROSE = "`"
"""Put before each word that came from \\text{...}, so that `\\text{m}` is not the variable m."""

_CHARACTERS = str.maketrans(
    {
        **dict.fromkeys("−–—‐‑", "-"), **dict.fromkeys("×·⋅∙∗", "*"), **dict.fromkeys("÷⁄∕", "/"),
        **dict.fromkeys("‘’“”", "'"), **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", ""),
        **dict.fromkeys("≤⩽≦", "<="), **dict.fromkeys("≥⩾≧", ">="), **dict.fromkeys("°º∘", "°"),
        "≠": "!=", "≈": r"\approx ", "√": r"\sqrt ", "∛": r"\sqrt[3]", "∜": r"\sqrt[4]",
        "∞": r"\infty ", "ℝ": r"\mathbb{R}", "ℤ": r"\mathbb{Z}", "∅": r"\emptyset ",
        "∪": r"\cup ", "∩": r"\cap ", "∈": r"\in ", "∠": r"\angle ", "∖": r"\setminus ",
        "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "⟨": "(", "⟩": ")",
        "∧": r"\land ", "∨": r"\lor ", "ⅈ": "i", "ℯ": "e", "¢": " cents", "、": ",", "。": ".",
        "或": " or ", "和": " and ", "且": " and ", "℃": "°C", "℉": "°F",
        **{chr(ord("①") + index): f"({index + 1})" for index in range(9)},
    }
)  # fmt: skip
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+")
_SUBSCRIPTS = re.compile("[₀-₉]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_GREEK = re.compile("[α-ω]")

# JSON and Python read the `\t` of `\tfrac` as a tab when the backslash was not doubled.
_EATEN = re.compile(
    r"\t(?=frac|imes|ext|heta|an\b)|\f(?=rac)|\x08(?=oxed|inom|egin|eta)|\r(?=ight|floor|ceil)"
    r"|\a(?=ngle|lpha|pprox|rc)|\n(?=eq\b)"
)
_ESCAPES = {"\t": r"\t", "\f": r"\f", "\b": r"\b", "\r": r"\r", "\a": r"\a", "\n": r"\n"}

_WRAPPER = re.compile(
    r"\\(?:(?P<prose>text(?:bf|it|rm|sf|tt|normal|up)?|mbox|hbox|mathrm|emph)"
    r"|boxed|fbox|framebox|math(?:bf|it|sf|tt)|bm|boldsymbol|underline|operatorname)\s*\{"
)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_PROSE_WORD = re.compile(rf"(?<![\\A-Za-z0-9{PROSE}])(?![ei]\b)(?=[A-Za-z])")

_REWRITES = [
    (needle, re.compile(pattern), replacement)
    for needle, pattern, replacement in [
        ("$)", r"(?<=\d) ?\(\\?\$\)", " dollars"),
        ("$", r"(?<!\\)\$\s*,\s*\$", ", "),
        ("$", r"(?<!\\)\$", ""),
        ("\\", r"(?<!\\)\\[()\[\]]", ""),
        ("\\", r"(?<=\d)(?:, ?\\! ?|\\[, ])(?=\d{3}(?!\d))", ""),
        ("{,}", r"(?<=\d)\{,\}(?=\d{3}(?!\d))", ""),
        ("{,}", r"(?<=\d)\{,\}(?=\d)", "."),
        ("\\", r"\\(?:left|right)(?:\.|(?![a-z]))|\\(?:[bB]igg?[lr]?|displaystyle|rm|bf)\b", ""),
        ("\\", r"(\\\\)|\\[,;:! ]|\\q?quad(?![a-z])", r"\1 "),
        ("~", r"(?<=[\w}{])~", " "),
        ("\\", r"\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\(?:text)?degree\b|\\circ\b", "°"),
        ("^", r"\^\s*(?:°|\{°\})|(?<=\d)\^(?:o\b|\{o\})", "°"),
        ("\\math", r"\\math(?:rm|bf|it) +(?=\w)", " "),
        ("color", r"\\color\{\w+\}|(?<=\\text)color\{\w+\}", ""),
        ("_", r"(?<=\d)_(?=\d{3}(?!\d))", ""),
        ("x", r"(?<=\d)(?: x (?=\d)|x(?=10\^))", "*"),
        ("C_", r"\bC_(\{\d+\}|\d+)\^(\{\d+\}|\d+)", r"\\binom{\1}{\2}"),
        ("dot", r"(?<=[\d.])\\dot\{(\d)\}(?:(\d*)\\dot\{(\d)\})?", r"\\overline{\1\2\3}"),
        ("...", r"(?<=[\d.])(\d{1,6}?)\1{2,}\.\.\.$", r"\\overline{\1}"),
        ("cases", r"^\\begin\{cases\}([^&]*)\\\\([^&]*)\\end\{cases\}$", r"\1, \2"),
        ("circled", r"\\textcircled\{ ?(\d) ?\}", r"(\1)"),
        # These letters are taken to be integers in any case.
        ("\\in", r"(?<=\S) *[,(] *[kn] *\\in *(?:\\math(?:bb|bf|rm) *)?\{? *Z *\}? *\)?\.?$", ""),
        ("g", r"(?<![A-Za-z])(m? ?g)(?=\( *\\(?:sin|cos|mu))|(?<![A-Za-z])(mg)(?=\()", r"\1\2*"),
        ("prime", r"\^\{\s*\\prime\s*\\prime\s*\}", "''"),
        ("prime", r"\^\{\s*\\prime\s*\}|\^\\prime", "'"),
        ("{(", r"\b([A-Za-z])\{(\([^()]*\))\}", r"\1\2"),  # sympy's f{(x)}.
        ("\\", r"\\%", "%"),
        ("{", r"(?<![\^_\w}])\{\s*\}(?=°)", ""),
        (".", r"\b(?:np|numpy|sp|sym|sympy|math|cmath|fractions|decimal|S)\.(?=[A-Za-z])", ""),
        ("e_", r"\b(True|False)_", r"\1"),
        ("dict_", r"\bdict_(?:keys|values)(?=\()", "list"),
        ("^", r"\b([fgh])\^\{-1\}(?=\(\w\) ?=)", r"\1_{-1}"),  # A name, and no reciprocal.
        ("n", r"\b(hundred|thousand|[mb]illion)(?:,| and) (?=[a-z])", r"\1 "),
        ("dtype", r",\s*dtype=[\w.]+", ""),
        ("/", r"(?<![\w.^/*])(\d+) (\d+)/(\d+)(?![\d.])", r"\1\\frac{\2}{\3}"),
    ]
]
_UNIT_FRACTION = re.compile(rf"\\frac\{{ ?({PROSE}\w+) ?\}}\{{ ?({PROSE}\w+(?:\^\d)?) ?\}}")
_QUOTES = re.compile(r"""(?<![\w)])['"]|['"](?![\w(])""")
_MARKDOWN = re.compile(r"(?<![\w)*] )(?<![\w)*])\*\*([^*]+)\*\*(?![\w(])")
_CURRENCY = re.compile(r"[^$]*\$ ?-?\.?\d[^$]*")
_OPEN_ARGUMENT = re.compile(r"(?<!\\)\{\s*-?(?:[\d.]+|\\?[A-Za-z]+)$")


def clean(text: str) -> str:
    """Fold Unicode, wrappers, spacing commands and quotes away. Words of prose get marked."""
    text = _EATEN.sub(lambda match: _ESCAPES[match[0]], text).replace(PROSE, "")
    if not text.isascii():
        text = _fold_unicode(text)
    if "\\\\" in text and "begin" not in text:
        text = re.sub(r"\\\\(?=[a-z]{2}|[{}%$])", r"\\", text)
    if _CURRENCY.fullmatch(text):
        text = re.sub(r"\\?\$", r"\\$", text)
    if "**" in text:
        text = _MARKDOWN.sub(r"\1", text)
    if "'" in text or '"' in text:
        text = _QUOTES.sub("", text)
    text = with_spaces(text)
    for needle, pattern, replacement in _REWRITES:
        if needle in text and pattern.search(text):
            text = pattern.sub(replacement, text)
    text = _UNIT_FRACTION.sub(r" \1/\2", _unwrap(text)).strip()
    return text[:-1].rstrip() if text.endswith((".", ";")) and not text.endswith("..") else text


def mend_braces(text: str) -> str:
    """Balance the braces at the end of a gold, where there is only one way to do it."""
    missing = text.count("{") - text.count("}")
    if missing == 1 and (_OPEN_ARGUMENT.search(text) or _is_one_open_wrapper(text)):
        return text + "}"
    if missing < 0 and text.endswith("}" * -missing):
        return text[:missing]
    return text


def _is_one_open_wrapper(text: str) -> bool:
    match = _WRAPPER.match(text)
    return bool(match and closing_brace(text, match.end()) is None) or bool(
        re.search(r"\\text\s*\{[A-Za-z ]+$", text)
    )


def _fold_unicode(text: str) -> str:
    def fold(run: str) -> str:
        return unicodedata.normalize("NFKC", run).translate(_CHARACTERS)

    text = _SUPERSCRIPTS.sub(lambda match: f"^{{{fold(match[0])}}}", text)
    text = _SUBSCRIPTS.sub(lambda match: f"_{{{fold(match[0])}}}", text)
    text = _VULGAR_FRACTION.sub(lambda m: r"\frac{" + fold(m[0]).replace("/", "}{") + "}", text)
    text = fold(text.replace("或者", "或").translate(_CHARACTERS))
    return _GREEK.sub(lambda match: f"\\{unicodedata.name(match[0]).split()[-1].lower()} ", text)


def _unwrap(text: str) -> str:
    position = 0
    while match := _WRAPPER.search(text, position):
        end = closing_brace(text, match.end())
        if end is None:
            break
        content, position = text[match.end() : end], match.start()
        if match["prose"]:
            content = _PROSE_WORD.sub(PROSE, content)
        # The wrapper was a group, and must stay one in `2^\mathbf{10}` or `2\boxed{x+1}`.
        before, after = text[:position], text[end + 1 :]
        if before.endswith(("^", "_")) or (not match["prose"] and _needs_group(content, before)):
            content = f"{{{content}}}"
        elif before[-1:].isalnum() and content[:1].isalnum():
            content = " " + content
        text = before + content + (" " if after[:1].isalnum() else "") + after
    return text


def _needs_group(content: str, before: str) -> bool:
    return bool(re.search(r"[\d)}*/-]\s*$", before[-8:])) and any(s in content for s in "+-")


def closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for match in _BRACE.finditer(text, start):
        depth += (match[0] == "{") - (match[0] == "}")
        if not depth:
            return match.start()
    return None
