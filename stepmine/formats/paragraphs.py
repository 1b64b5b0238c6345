"""Cutting a reply into the paragraphs that are its steps."""

import re

_BLANK_LINES = re.compile(r"(?<=\S)[ \t\r]*\n(?:[ \t\r]*\n)+(?=[ \t]*\S)")
_BLOCK = re.compile(
    r"```.*?```|\$\$.*?\$\$|(?<!\\)\\\[.*?\\\]|\\begin\{([\w*]+)\}.*?\\end\{\1\}", re.DOTALL
)
_HEADING = r"#+ .*|\*\*[^*]*\*\*|Step \d+\b[^\d=]*[^\W\d]|[-*_]{3,}"
_LEADS_IN = re.compile(rf"(?::[*_]*|^\s*(?:{_HEADING}))\Z")
_DISPLAY = re.compile(r"[ \t]*(?:\$\$|\\\[|\\begin\{)")


def paragraphs(text: str) -> list[str]:
    """Each ends in the blank lines after it, so that together they are the text.

    Code and displayed math are never cut. A heading, or a line that ends in a colon, goes with what
    follows it, and displayed math with the sentence that leads to it.
    """
    blocks = [block.span() for block in _BLOCK.finditer(text)]
    found, start = [], 0
    for gap in _BLANK_LINES.finditer(text):
        last_line = text[start : gap.start()].rpartition("\n")[2]
        is_inside = any(first < gap.start() < last for first, last in blocks)
        if not (is_inside or _LEADS_IN.search(last_line) or _DISPLAY.match(text, gap.end())):
            found.append(text[start : gap.end()])
            start = gap.end()
    return [*found, text[start:]]
