"""Workbooks, objects keyed by id, and tables with no header."""

import datetime
import io
import json
import re
import zipfile

import openpyxl
import pytest

from stepmine.problems import json_rows, workbooks
from stepmine.schemas.errors import UsageError

HEADER = ["question", "answer"]


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for place, shown_as in (formats or {}).items():
            sheet[place].number_format = shown_as
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def repacked(content, edit, **more):
    """An archive with each member's text edited, and more members under `xl/`."""
    with zipfile.ZipFile(io.BytesIO(content)) as old:
        members = {name: edit(old.read(name).decode()) for name in old.namelist()}
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, text in (members | {f"xl/{name}.xml": more[name] for name in more}).items():
            new.writestr(name, text)
    return saved.getvalue()


def test_a_workbook_gives_its_cells_as_they_were_typed(project):
    golds = [42, 0.1 + 0.2, 0.25, 1 / 3, "025", datetime.date(2024, 1, 2), datetime.time(3, 4)]
    golds += ["#DIV/0!", 12345678901234567890, "=1+1"]
    rows = [["Week 1"], [], HEADER, *([f"Q{n}?", gold] for n, gold in enumerate(golds))]
    content = workbook({"B6": "0%", "B7": "# ?/?"}, notes=[["Read me"]], week=rows)
    project.write("set/~$a.xlsx", b"Excel's lock file")
    project.write("set/a.xlsx", content)
    (file,) = project.load("set").files
    assert (file.format, file.problem_set) == ("Excel (sheet `week`, 1 of 2, header in row 3)", "a")
    assert [gold for _, gold in project.problems()] == ["42", "0.3", "25%", "1/3", "025"]
    assert project.rejects() == [*((row, "bad_gold") for row in range(9, 13)), (13, "no_answer")]


def test_a_raised_digit_is_a_power(project):
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    strings = (
        '<sst xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><si><r>'
        '<t>Find 3</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>2</t></r></si></sst>'
    )

    def edit(text):
        text = re.sub('<c r="A2".*?</c>', '<c r="A2" t="s"><v>0</v></c>', text)
        part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/>'
        return text.replace("</Types>", f"{part}</Types>")

    project.load("a.xlsx", repacked(workbook(a=[HEADER, ["?", 9]]), edit, sharedStrings=strings))
    assert project.problems() == [("Find 3^{2}", "9")]


def test_each_of_several_sheets_is_imported_by_name(project):
    content = workbook(train=[HEADER, ["A?", 1], ["B?", None]], test=[HEADER, ["C?", 3]])
    with pytest.raises(UsageError, match=r"`train`, `test`.*--sheet"):
        project.load("a.xlsx", content)
    with pytest.raises(UsageError, match=r"no such sheet.*`train`, `test`"):
        project.load("a.xlsx", sheet="dev")
    for sheet in ("train", "test"):
        project.load("a.xlsx", sheet=sheet)
    assert project.problems("question, problem_set") == [("C?", "test"), ("A?", "train")]
    assert project.rejects() == [(3, "no_answer")]


def test_a_workbook_past_a_limit_is_refused(project, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 100_000)
    monkeypatch.setattr(workbooks, "MAX_CELLS", 1000)
    content = workbook(a=[HEADER, ["A?", 1]])
    with pytest.raises(UsageError, match="limit of 100,000 bytes"):
        project.load("a.xlsx", repacked(content, str, padding=" " * 100_000))
    with pytest.raises(UsageError, match="limit of 1,000 cells"):
        project.load("a.xlsx", repacked(content, lambda text: text.replace('r="2"', 'r="999999"')))


def test_a_damaged_sheet_is_named(project):
    content = repacked(workbook(a=[HEADER, ["A?", 1]]), lambda text: text.replace("</row>", ""))
    with pytest.raises(UsageError, match=r"a\.xlsx.*damaged workbook"):
        project.load("a.xlsx", content)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("keys", [("3", "41"), ("first", "second"), ("7",)])
def test_an_object_keyed_by_id_gives_a_row_for_each_key(project, monkeypatch, keys, indent):
    monkeypatch.setattr(json_rows, "_CHUNK", 7)
    rows = {key: {"question": f"{key}?", "answer": "96"} for key in keys}
    project.load("a.json", json.dumps(rows, indent=indent))
    assert project.problems("question, metadata") == [(f"{k}?", f'{{"id":"{k}"}}') for k in keys]


def test_a_row_of_objects_is_not_keyed_by_id(project):
    row = {"en": {"text": "A?", "gold": 1}, "de": {"text": "B?", "gold": 1}}
    project.load("a.json", json.dumps(row), question="de.text", answer="de.gold")
    assert project.problems() == [("B?", "1")]


BIRNEN = "Ein Korb hat 12 Birnen, 5 werden gegessen. Wie viele bleiben?"
HEADERLESS = {
    "a.tsv": (f"{BIRNEN}\t7\nWas ist 3 mal 9?\t27\n", (BIRNEN, "7")),
    "one-row.tsv": (f"{BIRNEN}\t7\n", (BIRNEN, "7")),
    "a.csv": ("2 + 2?,3,4,5,B\n1 + 1?,2,3,4,A\n", ("2 + 2?\n\n(A) 3\n(B) 4\n(C) 5", "B")),
    "a.xlsx": (workbook(a=[[BIRNEN, 7]]), (BIRNEN, "7")),
}


@pytest.mark.parametrize("name", HEADERLESS)
def test_the_advice_on_a_missing_header_reads_the_table_from_its_first_row(project, name):
    content, first = HEADERLESS[name]
    with pytest.raises(UsageError, match="no header row") as refusal:
        project.load(name, content)
    project.load(name, columns=re.search(r"--columns (\S+)\.", str(refusal.value))[1])
    assert (project.problems()[0], project.rejects()) == (first, [])


def test_too_few_names_for_a_table_are_refused(project):
    with pytest.raises(UsageError, match="2 names, and its first row has 3 cells"):
        project.load("a.tsv", "1\tWhat is 2 + 2?\t4\n", columns="question,answer")
