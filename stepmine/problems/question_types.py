"""Recognize what one boxed value cannot answer: proofs, several parts, and lost options."""

import re

_PROOF = r"\bprove\b|\b(?:show|demonstrate|verify) that\b|证明|求证"
_PROOF_HINTS = ("prove", "show that", "demonstrate that", "verify that", "证")
# "Prove that one can find a prime" asks for no value.
_VERB = (
    r"(?<!\bcan )(?<!\bcannot )(?<!\balways )(?<!possible to )"
    r"\b(?:find|determine|compute|calculate|evaluate|solve|simplify)\b|求(?!证)"
)
_PROOF_REQUEST = re.compile(_PROOF, re.IGNORECASE)
_VALUE_REQUEST = re.compile(rf"[?？]|\b(?:what|how many|how much)\b|{_VERB}", re.IGNORECASE)
_REQUEST = re.compile(rf"[?？]|{_PROOF}|{_VERB}", re.IGNORECASE)
_PAIR_REQUEST = re.compile(rf"(?:\bwhat\b|{_VERB})[^.?]{{0,300}}\band\b", re.IGNORECASE)
_BLANK = re.compile(r"(?:\\?_){3,}")
# A label stands apart from what precedes it, unlike the argument in `f(1)`.
_LABEL = r"(?<![^\s$.;:?])(?:\((?:{0})\)|(?:{0})\))|（(?:{0})）"
_FIRST_PART = re.compile(_LABEL.format("1|a|i|I|Ⅰ"))
_SECOND_PART = re.compile(_LABEL.format("2|b|ii|II|Ⅱ"))
_SECOND_PART_ENDS = ("2)", "b)", "i)", "I)", "Ⅱ)", "）")
_OPTIONS_FOLLOW = re.compile(
    r"\b(?:which|what)(?: \w+){0,2} of the following\b|\bthe following (?:options|choices)\b|下列"
    r"|(?:^|[^A-Za-z])[(（](?:[\s$~]|\\q?quad|\\ ){0,20}[)）][\s$.。\\]{0,20}$",
    re.IGNORECASE,
)
_ASKS_FOR_LETTER = re.compile(r"\bletters?\b|\[asy\]|\benter\b", re.IGNORECASE)
_WRITTEN_IN_LETTERS = re.compile(
    r"hexadecimal|\bbase[ -]\$?(?:1[1-9]|[23]\d)\b|roman numeral|\bsymbol (?:for|of)\b"
    r"|\b(?:which|what) (?:\w+ )?(?:letter|grade|symbol|vitamin)\b",
    re.IGNORECASE,
)
_FORMULA = re.compile(r"\$[^$]*\$(?!\d)|\{[^{}]*\}")
_WORD = re.compile(r"\\?[A-Za-z]{4,}|\\[A-Za-z]+")
# The article that opens a sentence names nothing.
_CAPITALS = re.compile(r"(?:^|(?<=[.?!]\s))\s*A [a-z\d$]|(?<![A-Za-z])([A-Z]+)(?![a-z])", re.M)


def is_proof_only(question: str) -> bool:
    lowered = question.lower()
    if not any(hint in lowered for hint in _PROOF_HINTS):  # Far quicker than the patterns.
        return False
    return bool(_PROOF_REQUEST.search(question)) and not _VALUE_REQUEST.search(question)


def has_parts(question: str) -> bool:
    """Whether it has numbered parts that each ask for something. Numbered conditions are not."""
    if not any(end in question for end in _SECOND_PART_ENDS):
        return False
    first = _FIRST_PART.search(question)
    second = first and _SECOND_PART.search(question, first.end())
    if not (first and second):
        return False
    return bool(
        _REQUEST.search(question, first.end(), second.start())
        and _REQUEST.search(question, second.end())
    )


def may_have_several_answers(question: str) -> bool:
    """Whether it has two requests, two blanks, or "find this and that". This is a weak sign."""
    return (
        len(_REQUEST.findall(question)) > 1
        or len(_BLANK.findall(question)) > 1
        or bool(_PAIR_REQUEST.search(question))
    )


def refers_to_options(question: str) -> bool:
    """Whether it says "which of the following" or ends in `( )`, and has no labels of its own."""
    return bool(_OPTIONS_FOLLOW.search(question)) and not _ASKS_FOR_LETTER.search(question)


def names_letters(question: str, letters: str) -> bool:
    """Whether these letters are its points or variables, or digits or symbols that it asks for."""
    if _WRITTEN_IN_LETTERS.search(question):
        return True
    if letters.islower():
        if any(letters in _WORD.sub("", formula) for formula in _FORMULA.findall(question)):
            return True
        return bool(re.search(rf"(?<![A-Za-z]){letters}(?![a-z]{{2}})", question))
    return set(letters) <= set("".join(_CAPITALS.findall(question)))
