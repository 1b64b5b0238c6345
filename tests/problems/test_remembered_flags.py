"""An import with no flags never undoes what was said with flags."""

import pytest

import stepmine
from stepmine.schemas.errors import UsageError

Q = "How many edges has a cube?"
ROW = {"question": Q, "answer": 12}
HINTED = ROW | {"context": "A hint: 12."}


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        (HINTED, {"ignore": "context"}),
        (ROW | {"image": "cube.png"}, {"ignore": "image"}),
        (ROW | {"setup": "Take a cube."}, {"question": ["setup", "question"]}),
        (ROW | {"endings": ["8", "12"]}, {"options": "endings"}),
        (ROW | {"answer": 8, "checked": 12}, {"answer": "checked"}),
        (ROW | {"answer": [5, 9]}, {"gold_list": "one"}),
        (ROW | {"choices": ["6", "8", "12"], "answer": 2}, {"gold_is": "index0"}),
    ],
)
def test_a_file_keeps_its_flags(project, row, flags):
    project.load("a.jsonl", [row], **flags)
    before = project.files()
    (file,) = project.load("a.jsonl").files
    assert (project.files(), file.present, len(project.trainable())) == (before, 1, 1)
    assert f"its last import: --{next(iter(flags)).replace('_', '-')} " in file.notes[0]


def test_new_rows_and_dry_runs_are_read_with_them_and_other_files_are_not(project):
    project.load("a.jsonl", [HINTED], ignore="context")
    project.write("a.jsonl", [HINTED, HINTED | {"question": "3 * 4?"}])
    assert project.load("a.jsonl", dry_run=True).files[0].preview[0].question == Q
    project.load("a.jsonl")
    project.load("b.jsonl", [HINTED | {"question": "2 * 6?"}])
    assert project.trainable() == {Q, "3 * 4?", "A hint: 12.\n\n2 * 6?"}


def test_solutions_are_imported_with_them(project):
    project.load("a.jsonl", [HINTED | {"work": r"So \boxed{12}."}], ignore="context")
    stepmine.import_solutions(
        project.folder / "a.jsonl",
        solution="work",
        format="prose",
        name="own",
        workspace=project.workspace,
    )
    assert project.trainable() == {Q}


def test_flags_that_gave_no_problem_are_forgotten(project):
    project.load("a.jsonl", [ROW | {"notes": ""}], answer="notes")
    assert project.load("a.jsonl").added == 1


def test_flags_that_no_longer_fit_are_named_and_can_be_replaced(project):
    project.load("a.jsonl", [{"task": Q, "answer": 12}], question="task")
    with pytest.raises(UsageError, match="its last import: --question task"):
        project.load("a.jsonl", [ROW])
    project.load("a.jsonl", question="question")
    assert project.load("a.jsonl").files[0].present == 1
