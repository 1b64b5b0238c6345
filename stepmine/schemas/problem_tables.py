"""The Arrow schemas of what `import` writes."""

import pyarrow as pa

from stepmine.schemas.columns import column, table

PROBLEMS = table(
    "One row per problem.",
    column("problem_id", pa.string(), "Hash of the question, Unicode and white space normalised."),
    column("question", pa.string(), "The problem's text."),
    column("answer", pa.string(), "The gold, or the first of several. Null if there is none."),
    column("answers", pa.list_(pa.string()), "Every accepted gold; any one of them is right."),
    column("problem_set", pa.string(), "The name it was imported under."),
    column("role", pa.string(), "`train` or `eval`."),
    column("eval_match", pa.string(), "The evaluation problem that this one matches, if any."),
    column("gold_conflict", pa.string(), "Another row's differing gold, until that is settled."),
    column("gold_settled", pa.bool_(), "Whether `--update-golds` set or confirmed the gold."),
    column("synthetic", pa.bool_(), "Whether a model wrote the problem."),
    column("family_id", pa.string(), "Id of the question that this one rewrites, else its own."),
    column("source", pa.string(), "The file it came from."),
    column("row", pa.int64(), "Its row in that file."),
    column("metadata", pa.string(), "The row's other columns, as a JSON object."),
    column("misread", pa.string(), "What its row became, if a later import read it otherwise."),
)

REJECTS = table(
    "One row per input row that was not taken.",
    column("source", pa.string(), "The file it came from."),
    column("row", pa.int64(), "Its row in that file."),
    column("reason", pa.string(), "Why it was not taken, as one fixed word."),
    column("detail", pa.string(), "The particulars, such as the problem that it matches."),
    column("raw", pa.string(), "The row as it was read."),
    column("problem_id", pa.string(), "Hash of its question. Null if it has none."),
)

HELD_OUT = table(
    "One row per evaluation question that training problems must not match.",
    column("problem_id", pa.string(), "Hash of the question."),
    column("question", pa.string(), "The problem's text."),
    column("source", pa.string(), "The file it came from."),
    column("row", pa.int64(), "Its row in that file."),
)

PROBLEM_TABLES = {"problems": PROBLEMS, "rejects": REJECTS}
IMPORT_TABLES = {**PROBLEM_TABLES, "held_out": HELD_OUT}

TRAINABLE = "role = 'train' AND eval_match IS NULL AND gold_conflict IS NULL AND misread IS NULL"
"""The SQL condition on `problems` for what `generate` and training recipes may take."""

GOLD_IS_JSON = "gold_is_json"
"""The key of `metadata` which says that the gold was no text in its file, and is stored as JSON."""
_DETAILED = "|".join(("data_source", "extra_info", GOLD_IS_JSON))
DETAILS = f"""
CASE WHEN regexp_matches(metadata, '"({_DETAILED})"') THEN json_object(
    'data_source', coalesce(metadata ->> 'data_source', problem_set),
    'extra_info', metadata -> 'extra_info',
    '{GOLD_IS_JSON}', metadata -> '{GOLD_IS_JSON}'
) ELSE json_object('data_source', problem_set) END::VARCHAR
"""
"""`Problem.details`, as SQL on `problems`."""
