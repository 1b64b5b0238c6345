"""Short answers in words, such as names and titles, on which the parser is in doubt.

Matching words show an answer correct. Other words never show it wrong: they may be a synonym.
"""

import re
import unicodedata

MAX_GOLD_WORDS = 6

_PLAIN = re.compile(r"""[\w\s.,'’"“”&:–—-]{1,200}""")
_LONG_WORD = re.compile(r"\b[^\W\d_]{3,}|[^\W\d_]\.[^\W\d_]\.")
# A sign counts if it stands before a word or beside a digit.
_WORD = re.compile(r"[^\W_]+|(?<!\w)-|(?<=\d)-|(?<![^\W\d])[.,:](?=\d)")
_INITIALS_DOT = re.compile(r"(?<=\b[^\W\d])\.(?=[^\W\d]\b)")
_SPELLINGS = str.maketrans({"&": " and ", "–": "-", "'": "", "’": ""})
_ARTICLES = ("a", "an", "the")


def is_phrase(text: str) -> bool:
    """A few words, with no mathematical sign among them."""
    is_text = bool(_PLAIN.fullmatch(text) and _LONG_WORD.search(text)) and " - " not in text
    return is_text and sum(word.isalnum() for word in _words(text)) <= MAX_GOLD_WORDS


def same_words(phrase: str, other: str) -> bool:
    """Whether they match, ignoring case, accents, punctuation and a first article."""
    return bool(_PLAIN.fullmatch(other)) and _words(phrase) == _words(other)


def same_but_for_case(phrase: str, other: str) -> bool:
    """Whether they match, ignoring case. Needs several words and no digit: `2Rrh` is not `2rrh`."""
    first, second = (text.rstrip(". ").strip(' "“”').casefold() for text in (phrase, other))
    return first == second and " " in first and not any(map(str.isdigit, first))


def _words(text: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", text.casefold().translate(_SPELLINGS))
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    words = _WORD.findall(_INITIALS_DOT.sub("", bare))
    return words[1:] if len(words) > 1 and words[0] in _ARTICLES else words
