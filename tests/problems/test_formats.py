"""A file as people save it gives the same problems as a clean one, and no row vanishes."""

import bz2
import csv
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stepmine.problems import json_rows
from stepmine.problems.candidates import open_problem_file
from stepmine.problems.read_options import ReadOptions
from stepmine.problems.readers import open_rows
from stepmine.problems.rows import MAX_ROW_CHARS, MAX_SCAN_CHARS
from stepmine.problems.sources import find_sources
from stepmine.schemas.errors import UsageError
from stepmine.tasks.math.task import Math

PAIRS = [
    ("Zoë pays €3, then €22; how much in all?", "025"),
    ('What is "half" of 2×½?', "1/2"),
    ("Find $x$ if\n$x = 10^5$.", "1e5"),
]
ROWS = [{"question": question, "answer": answer} for question, answer in PAIRS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ARRAY = json.dumps(ROWS, indent=2, ensure_ascii=False)
SEEDED = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def table(rows=PAIRS, header=("question", "answer"), **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows([header, *rows])
    return text.getvalue()


def parquet(rows):
    sink = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, sink)
    return sink.getvalue()


def read(path):
    with open_problem_file(find_sources([path])[0], ReadOptions(Math())) as file:
        return [
            (row.row, row.reason) if row.reason else (row.question, *row.answers) for row in file
        ]


SAVED = {
    "plain.jsonl": LINES,
    "array.json": ARRAY,
    "lines-misnamed.json": LINES,
    "array-misnamed.jsonl": ARRAY,
    "no-suffix": LINES,
    "wrapped.json": json.dumps({"about": {"v": 1}, "data": ROWS, "count": 3}),
    "indented-objects.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "trailing-comma.json": ARRAY[:-2] + ",\n]",
    "joined-with-boms.jsonl": "".join(f"\ufeff{line}\n\n" for line in LINES.splitlines()),
    "plain.csv": table(),
    "tabs.tsv": table(delimiter="\t"),
    "semicolons.csv": table(delimiter=";"),
    "sep-line.csv": "sep=;\n" + table(delimiter=";"),
    "title.csv": "Problems\nSet 1, spring; draft\n,\n" + table(),
    "headers.CSV": table(header=(" QUESTION ", "Final Answer")),
    "empty-rows.csv": table([PAIRS[0], (), ("", " "), *PAIRS[1:]]) + "\n\n",
    "trailing-separator.csv": table([(*pair, "") for pair in PAIRS], ("question", "answer", "")),
    "crlf.csv": table().replace("\n", "\r\n"),
    "cr.csv": table().replace("\n", "\r"),
    "bom.csv": table().encode("utf-8-sig"),
    "excel-unicode.txt": table(delimiter="\t").encode("utf-16"),
    "utf-16be-no-bom.jsonl": LINES.encode("utf-16-be"),
    "utf-32.json": ARRAY.encode("utf-32"),
    "western.csv": table().encode("cp1252"),
    "a.jsonl.gz": gzip.compress(LINES.encode("utf-16")),
    "unpacked-by-a-browser.jsonl.gz": LINES,
    "packed-with-no-suffix": gzip.compress(LINES.encode()),
    "a.csv.bz2": bz2.compress(table().encode()),
    "a.json.xz": lzma.compress(ARRAY.encode()),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "a.parquet": parquet(ROWS),
    "a.parquet.gz": gzip.compress(parquet(ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_problems(project, name):
    assert read(project.write(name, SAVED[name])) == PAIRS


PROSE = ["Ann’s café sells 3 pies – how many are left?", "Zoë said “five”. What is twice that?"]


@pytest.mark.parametrize(("codec", "name"), [("cp1252", "Windows-1252"), ("mac_roman", "MacRoman")])
def test_a_western_encoding_is_found_and_named_however_late_it_shows(project, codec, name):
    rows = [(f"What is {number} + 0?", number) for number in range(3000)]
    report = project.load("a.csv", table([*rows, *((text, 1) for text in PROSE)]).encode(codec))
    assert report.files[0].format == f"CSV ({name})"
    assert project.problems("question")[-2:] == [(text,) for text in PROSE]


@pytest.mark.parametrize(
    "text",
    [
        *("Isabella’s hair is 18 inches.", "2¹ + 2² + 2³?", "Is it £5?"),
        *(f"What is 18 {sign} 73?" for sign in "×÷±·–—°½"),
    ],
)
def test_a_few_signs_of_windows_1252_are_no_other_language(project, text):
    assert read(project.write("a.csv", table([(text, 1)]).encode("cp1252"))) == [(text, "1")]


@pytest.mark.parametrize(
    ("codec", "question"),
    [
        ("mac_roman", "Find the largest x with x ≤ 5."),
        ("mac_roman", "Find the least x with x≥2."),
        ("mac_roman", "What is √16?"),
        ("cp1250", "Oblicz pole kwadratu, którego bok ma długość 3."),
        ("gb18030", "一个正方形的边长是3，求它的面积。"),
        ("cp1251", "A square has sides of 3. What is its area, or in Russian its площадь?"),
    ],
)
def test_a_doubtful_encoding_stops_the_import_and_the_advice_reads_it(project, codec, question):
    with pytest.raises(UsageError, match="encoding is in doubt") as doubt:
        project.load("a.csv", table([(question, 1)]).encode(codec))
    advised = str(doubt.value).rpartition("--encoding ")[2].removesuffix("`.")
    assert project.load("a.csv", encoding=advised).files[0].format == f"CSV ({advised})"
    assert project.problems() == [(question, "1")]


@pytest.mark.parametrize("name", ["klingon", "zip"])
def test_an_unknown_encoding_is_an_error(project, name):
    with pytest.raises(UsageError, match=f"no encoding '{name}'"):
        project.load("a.csv", table(), encoding=name)


def test_numbers_of_mixed_types_keep_their_spelling(project):
    golds = ["7", "27.0", "1e5", "0.10", "12345678901234567890123", '"025"']
    text = "".join(f'{{"question": "Q?", "answer": {gold}}}\n' for gold in golds)
    assert [row[1] for row in read(project.write("a.jsonl", text))] == [g.strip('"') for g in golds]


def test_parquet_floats_are_not_widened_and_odd_cells_become_json(project):
    columns = {
        "question": ["A?", "B?"],
        "answer": pa.array([0.1, float("nan")], pa.float32()),
        "score": [float("inf"), 1.0],
        "blob": [b"\xff\x00", None],
    }
    project.load("a.parquet", parquet(pa.table(columns)))
    assert project.problems("answer, metadata") == [("0.1", '{"score":null,"blob":"_wA="}')]
    assert project.rejects() == [(2, "no_answer")]


GOOD = '{"question": "é é é?", "answer": "1"}'
DAMAGED = {
    "cut.jsonl": (f'{GOOD}\n{{"question": "B\n{GOOD}', 2, "broken"),
    "scalar.jsonl": (f"{GOOD}\n\n42\n{GOOD}", 3, "broken"),
    "byte.jsonl": (
        f'{GOOD}\n{{"question": "X", "answer": 1}}\n{GOOD}'.encode().replace(b"X", b"\xff"),
        2,
        "broken",
    ),
    "surrogate.jsonl": (f'{GOOD}\n{{"question": "\\ud800", "answer": 1}}\n{GOOD}', 2, "broken"),
    "digits.jsonl": (f'{GOOD}\n{{"answer": {"9" * 5000}}}\n{GOOD}', 2, "broken"),
    "deep.jsonl": (f'{GOOD}\n{{"a": {"[" * 70}{"]" * 70}}}\n{GOOD}', 2, "too_large"),
    "deeper.jsonl": (f"{GOOD}\n{'[' * 100_000}\n{GOOD}", 2, "too_large"),
    "long.jsonl": (f'{GOOD}\n{{"a": "{"x" * MAX_ROW_CHARS}"}}\n{GOOD}', 2, "too_large"),
    "escape.json": (f'[{GOOD}, {{"question": "\\sqrt{{2}} ]"}}, {GOOD}]', 2, "broken"),
    "deep.json": (f"[{GOOD}, {'[' * 5000}{']' * 5000}, {GOOD}]", 2, "too_large"),
    "open-quote.csv": ('question,answer\né é é?,1\n"B?,2\né é é?,1\n', 3, "broken"),
    "extra-cell.csv": ("question,answer\né é é?,1\nAdd 1, 2,3\né é é?,1\n", 3, "broken"),
    "joined.csv": ("question,answer\né é é?,1\nquestion,answer\né é é?,1\n", 3, "broken"),
    "totals.csv": ("question,answer\né é é?,1\nTotal,2\né é é?,1\n", 3, "no_question"),
    "date.csv": ("question,answer\né é é?,1\nHalf?,2-Jan\né é é?,1\n", 3, "bad_gold"),
    "brackets.csv": ("question,answer\né é é?,1\n1 - 4?,(3)\né é é?,1\n", 3, "bad_gold"),
    "decimal-comma.csv": ("question;answer\né é é?;1\n5/2?;2,5\né é é?;1\n", 3, "bad_gold"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_bad_row_costs_only_itself(project, name):
    content, row, reason = DAMAGED[name]
    assert read(project.write(name, content)) == [("é é é?", "1"), (row, reason), ("é é é?", "1")]


def test_a_comma_is_a_list_where_decimals_have_points(project):
    path = project.write("a.csv", "question;answer\nRoots?;2,5\n5/2?;2.5\n")
    assert read(path) == [("Roots?", "2,5"), ("5/2?", "2.5")]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_many_decimal_commas_are_doubt_with_any_delimiter(project, delimiter):
    golds = ["27,0", "0,5", "3.159,0", "4"]
    path = project.write("a.csv", table([("A?", gold) for gold in golds], delimiter=delimiter))
    assert read(path) == [(2, "bad_gold"), (3, "bad_gold"), (4, "bad_gold"), ("A?", "4")]
    path = project.write("a.csv", table([("Roots?", "2,5"), ("A?", "4")], delimiter=delimiter))
    assert read(path) == [("Roots?", "2,5"), ("A?", "4")]


def test_what_a_spreadsheet_made_of_a_gold_is_no_gold(project):
    changed = ["1/2/2024", "02.01.2024", "2024-01-02", "2024/1/2 0:00", "1.23457E+11"]
    intact = ["1/2024", "2024-1", "6.02E+23", "2.70E+01", "1.23457e11"]
    path = project.write("a.csv", table([("A?", gold) for gold in changed + intact]))
    assert [outcome for _, outcome in read(path)] == ["bad_gold"] * len(changed) + intact


def test_tsv_needs_no_quoting(project):
    path = project.write("a.tsv", 'question\tanswer\n"Two" plus 1?\t3\n')
    assert read(path) == [('"Two" plus 1?', "3")]


REFUSED = {
    "empty.csv": (" \n", "empty"),
    "header-only.csv": ("question,answer\n", "no rows"),
    "no-header.csv": ("What is 1 + 1?,2\nAnd 2 + 2?,4\n", "header row"),
    "cut.json": (ARRAY[:-20], "breaks at line 10"),
    "unclosed.json": (ARRAY[:-1], "closing"),
    "fenced.json": (f"```json\n{ARRAY}\n```", "line 1: item 1 .'```json'"),
    "splits.json": (json.dumps({"train": ROWS, "test": ROWS}), "more than one list"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-12], "cut short"),
    "bad.jsonl.gz": (gzip.compress(b"")[:10] + b"\xff" * 20, "damaged"),
    "bad.jsonl.zst": (b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "damaged"),
    "cut.parquet": (parquet(ROWS)[:-20], "cut short"),
    "deep.parquet": (parquet([json.loads('{"a":' * 70 + "1" + "}" * 70)]), "64 levels"),
    "cyrillic.csv": ("question,answer\nСколько будет 2+2?,4".encode("cp1251"), "Save it as UTF-8"),
    "book.xlsx": (b"PK\x03\x04rest", "Save it as CSV"),
    "noise.bin": (bytes(range(256)) * 4, "not text"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unreadable_file_is_named_and_nothing_is_imported(project, name):
    content, cause = REFUSED[name]
    project.write("set/0.jsonl", LINES)
    project.write(f"set/{name}", content)
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        project.load("set/*")
    assert not project.workspace.exists()


@pytest.mark.parametrize("start", ['{"question": "', '[{"question": "'])
def test_an_endless_row_is_refused(project, start):
    with pytest.raises(UsageError, match="limit of 32,000,000"):
        read(project.write("a.json", start + "x" * (MAX_SCAN_CHARS + 10**6)))


CELLS = st.text(st.sampled_from('ab1 ,;|\t\n"\\{}[]é€'), max_size=12).map(lambda text: f"x{text}")


@SEEDED
@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    kind=st.sampled_from([",", ";", "\t", "jsonl", "json"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    chunk=st.integers(1, 40),
)
def test_any_cells_survive_any_saving(project, monkeypatch, rows, kind, encoding, newline, chunk):
    monkeypatch.setattr(json_rows, "_CHUNK", chunk)
    records = [{"question": f"é {q}", "answer": a} for q, a in rows]
    if kind == "json":
        text = json.dumps(records, indent=1, ensure_ascii=False)
    elif kind == "jsonl":
        text = "\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    else:
        text = table([record.values() for record in records], delimiter=kind)
    path = project.write("saved", text.replace("\n", newline).encode(encoding))
    with open_rows(find_sources([path])[0], {"question", "answer"}) as file:
        assert [row.cells for row in file.rows] == records


@SEEDED
@given(name=st.sampled_from(sorted(SAVED)), at=st.floats(0, 1), junk=st.binary(max_size=4))
def test_damage_gives_rows_or_a_clear_error(project, name, at, junk):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    cut = int(at * len(content))
    path = project.write(name, content[:cut] + junk + content[cut + 2 :])
    try:
        outcome = read(path)
    except UsageError as error:
        outcome = name in str(error)
    assert outcome


@SEEDED
@given(st.lists(st.text(st.characters(codec="ascii", min_codepoint=33), min_size=1), max_size=8))
def test_every_line_of_json_lines_is_accounted_for(project, junk):
    outcome = read(project.write("a.jsonl", "\n".join([GOOD, *junk, GOOD])))
    assert [row[0] for row in outcome] == ["é é é?", *range(2, len(junk) + 2), "é é é?"]


def test_metadata_is_strict_json_whatever_the_row_holds(project):
    cells = '"a": NaN, "b": 1e999, "c": "\\ud800é", "d": 1.50, "e": 12345678901234567890123'
    project.load("a.jsonl", f'{{"question": "A?", "answer": 1, {cells}}}')
    assert project.problems("metadata") == [
        ('{"a":null,"b":null,"c":"?é","d":1.5,"e":12345678901234567890123}',)
    ]
