"""Finding problems by their id, or by words of their question."""

from stepmine.curation.views import Connection
from stepmine.report.records import Record, records
from stepmine.schemas.errors import UsageError

_LISTED = 8
_CANDIDATES = """
SELECT problem_id, question FROM problems WHERE problem_id IN ({among}) AND {test}
ORDER BY problem_id LIMIT $most
"""
# Without LaTeX's braces and dollars, `49{,}994` is found as it is read.
_QUESTION, _TEXT = (
    rf"regexp_replace(translate(lower({text}), '{{}}$', ''), '\s+', ' ', 'g')"
    for text in ("question", "$text")
)
_TESTS = (
    "starts_with(problem_id, $text)",
    f"contains({_QUESTION}, {_TEXT})",
    f"list_bool_and([contains({_QUESTION}, word) FOR word IN string_split({_TEXT}, ' ')])",
)


def find_problems(connection: Connection, name: str, among: str, most: int) -> list[str]:
    """The ids of up to `most` problems. Raises UsageError if there are none, or more.

    `name` is the start of one id; or else a phrase of the question; or else its words in any order.
    `among` is a query for the ids of the problems that have a tree.
    """
    text = " ".join(name.encode(errors="replace").decode().split())
    for test in _TESTS:
        query, allowed = _CANDIDATES.format(among=among, test=test), most
        if test is _TESTS[0]:
            allowed = 1
        found = records(connection, query, text=text, most=max(allowed, _LISTED) + 1)
        if len(found) > allowed:
            which = "problem ids start with" if test is _TESTS[0] else "questions have"
            raise UsageError(f"Several {which} {name!r}. Give more, or an id:{_listing(found)}")
        if found:
            return [row["problem_id"] for row in found]
    raise UsageError(
        f"No problem with the id or the words {name!r} has a tree. List those that do with:\n"
        "  stepmine sql "
        '"SELECT problem_id, question FROM outcomes JOIN problems USING (problem_id)"'
    )


def _listing(found: list[Record]) -> str:
    lines = [f"{row['problem_id']}  {' '.join(row['question'].split())[:70]}" for row in found]
    return "".join(f"\n  {line}" for line in lines[:_LISTED] + ["…"] * (len(lines) > _LISTED))
