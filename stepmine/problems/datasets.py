"""What particular public data sets mean by their columns, and how they wrap their questions.

To teach the import a data set, write a function that fills in a row's `Annotations`, and add it to
`_ADAPTERS`. Every adapter sees every row, so it must do nothing where its columns are missing.
"""

import re
from dataclasses import dataclass
from typing import Any

from stepmine.problems.read_options import GoldList
from stepmine.problems.rows import Reason, Record, Rejection, is_blank, is_true


@dataclass(slots=True)
class Annotations:
    """What a row's other columns say about its question and gold."""

    numbers: tuple[str, ...] = ()
    """What the question's `number0`, `number1` and so on stand for."""
    original: Any = None
    """The cell with the question that this one rewrites."""
    synthetic: bool = False
    is_proof: bool = False
    is_choice: bool = False
    gold_list: GoldList | None = None
    in_any_order: bool = False
    """Whether the parts of a list that is one answer may come in any order."""
    mixed_numbers: bool = False
    """Whether a gold such as `23(1/3)` is a sum, and no product."""
    question_fault: str | None = None
    gold_fault: str | None = None

    def with_numbers(self, question: str) -> str:
        """The question with its numbers in place. Raises `Rejection` if one is missing."""
        if not self.numbers:
            return question
        try:
            return _PLACEHOLDER.sub(lambda place: self.numbers[int(place[1])], question)
        except IndexError:
            raise Rejection(Reason.NO_QUESTION, "it has more placeholders than numbers") from None

    def as_meant(self, gold: str) -> str:
        """The gold in a notation that the grader reads as its author did."""
        if self.mixed_numbers and (mixed := _MIXED_NUMBER.fullmatch(gold)):
            return mixed.expand(r"\1\\frac{\2}{\3}")
        return gold


def annotate(row: Record) -> Annotations:
    notes = Annotations()
    for adapter in _ADAPTERS:
        adapter(row, notes)
    return notes


def _numina_math(row: Record, notes: Annotations) -> None:
    """Version 1.5 ships the rows that failed its own review, and says so in two columns."""
    if "problemisvalid" in row.names:
        notes.question_fault = _failed_review(row, "problemisvalid")
    if "solutionisvalid" in row.names:
        notes.gold_fault = _failed_review(row, "solutionisvalid")
    notes.is_proof |= row.get("questiontype") == "proof"
    notes.synthetic |= row.get("source") in ("synthetic_math", "synthetic_amc", "orca_math")


def _failed_review(row: Record, key: str) -> str | None:
    if is_blank(verdict := row.get(key)) or is_true(verdict):
        return None
    return f"its `{row.names[key]}` is {str(verdict)[:80]!r}"


def _type_columns(row: Record, notes: Annotations) -> None:
    """NuminaMath's `MCQ`, TheoremQA's `list of integer`, and the like."""
    for key in _TYPE_COLUMNS:
        if key in row.names and isinstance(kind := row.get(key), str):
            notes.is_choice |= bool(_CHOICE_TYPE.search(kind))
            if listed := _LIST_TYPE.search(kind):
                notes.gold_list, notes.in_any_order = "one", not listed["ordered"]


def _olympiad_bench(row: Record, notes: Annotations) -> None:
    if "ismultipleanswer" in row.names and not is_blank(flag := row.get("ismultipleanswer")):
        notes.gold_list, notes.in_any_order = "one" if is_true(flag) else "any", True


def _masked_numbers(row: Record, notes: Annotations) -> None:
    """SVAMP's folds of MAWPS and ASDiv keep a question's numbers in a column of their own."""
    if "numbers" in row.names and not is_blank(cell := row.get("numbers")):
        notes.numbers = tuple(map(str, cell) if isinstance(cell, list) else str(cell).split())


def _meta_math(row: Record, notes: Annotations) -> None:
    if "originalquestion" in row.names:
        notes.original = row.get("originalquestion")


def _ape(row: Record, notes: Annotations) -> None:
    """Ape210K and Math23K put every fraction in brackets, that of a mixed number too."""
    notes.mixed_numbers = "ans" in row.names and "equation" in row.names


_ADAPTERS = (_numina_math, _type_columns, _olympiad_bench, _masked_numbers, _meta_math, _ape)
_MIXED_NUMBER = re.compile(r"(-?\d+)\(\(?(\d+)\)?/\(?(\d+)\)?\)")
_PLACEHOLDER = re.compile(r"\bnumber(\d\d?)\b")
_TYPE_COLUMNS = ("questiontype", "questype", "answertype", "anstype", "type")
_CHOICE_TYPE = re.compile(r"^mcq?\b|(multi(ple)?|single).?choice|选择题|[单多]选", re.IGNORECASE)
_LIST_TYPE = re.compile(
    r"^(?:(?P<ordered>list|tuple|vector|array|matrix)|set|multi.?span)(?:$| of |[\[_])", re.I
)

_USE_A_BOX = (
    r"(?:Let's think step by step and output the|Please reason step by step, and put your"
    r"|Return your) final (?:answer|response) within \\boxed\{\}\.?"
)
_PREAMBLE = re.compile(
    r"(?:Solve the following math problem step by step\. The last line of your response "
    rf".{{0,200}}?is the answer to the problem\.|{_USE_A_BOX})\s+",
    re.DOTALL,
)
_POSTSCRIPT = re.compile(
    r'(?:Remember to put your answer on its own line after "Answer:"\.?'
    r'|Let\'s think step by step and output the final answer after "####"\.?'
    rf"|Present the answer in LaTex format: \\boxed\{{Your answer\}}|{_USE_A_BOX})$"
)


def strip_format_instructions(question: str) -> str:
    """Remove what DAPO and verl wrap around a question to ask for their own answer format."""
    if preamble := _PREAMBLE.match(question):
        question = question[preamble.end() :]
    if question.endswith(('".', "}.", '"', "}")) and (postscript := _POSTSCRIPT.search(question)):
        question = question[: postscript.start()].rstrip()
    return question
