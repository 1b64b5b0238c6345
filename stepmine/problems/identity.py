"""What makes two questions the same problem."""

import hashlib
import re
import unicodedata

# NFKC is applied to these alone, for it would also turn 2³ into 23 and 1½ into 11⁄2.
_PRESENTATION_FORMS = re.compile("[\u2026\ufb00-\ufb06\uff01-\uffee]+")
_AS_TYPED = str.maketrans("‘’“”−–—", "''\"\"---", "\u00ad\u200b\u200e\u200f\u2060\ufeff")


def as_typed(text: str) -> str:
    """Undo what word processors and input methods do to text, and keep every mathematical sign."""
    if text.isascii():
        return text
    text = _PRESENTATION_FORMS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    return unicodedata.normalize("NFC", text.translate(_AS_TYPED))


def problem_id(question: str) -> str:
    """Hash a question, whatever its Unicode form and the kind and amount of its white space."""
    text = " ".join(as_typed(question).split())
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
