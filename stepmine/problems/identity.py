"""What makes two questions the same problem."""

import hashlib
import re
import unicodedata

# NFKC is applied to these alone, for it would also turn 2³ into 23 and 1½ into 11⁄2.
_PRESENTATION_FORMS = re.compile("[\u2026\ufb00-\ufb06\uff01-\uffee]+")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


def problem_id(question: str) -> str:
    """Hash a question, whatever its Unicode form and the kind and amount of its white space."""
    if not question.isascii():
        question = _INVISIBLE.sub("", question)
        question = _PRESENTATION_FORMS.sub(lambda m: unicodedata.normalize("NFKC", m[0]), question)
        question = unicodedata.normalize("NFC", question)
    return hashlib.sha256(" ".join(question.split()).encode(errors="replace")).hexdigest()[:16]
