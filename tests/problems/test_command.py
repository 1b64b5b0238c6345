"""Naming files, and the command line."""

import gzip
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import fsspec
import pytest

from stepmine.jobs.import_problems import import_problems
from stepmine.schemas.errors import UsageError


def test_folders_globs_and_lists_name_each_file_once(project):
    first = project.write("set/a [1].jsonl", [("A?", "1")])
    project.write("set/algebra/17.json", '{\n "problem": "B?",\n "solution": "\\\\boxed{2}"\n}')
    for ignored in ("README.md", "dataset_info.json", ".cache/x.json"):
        project.write(f"set/{ignored}", "{}")
    project.write("more/c.csv", "question,answer\nC?,3\n")
    named = [first, project.folder / "set", f"{project.folder}/m*/*.csv"]
    report = import_problems(named, workspace=project.workspace)
    assert [(file.problem_set, file.added) for file in report.files] == [
        ("a [1]", 1),
        ("algebra", 1),
        ("c", 1),
    ]


def test_a_folder_that_holds_the_workspace_can_be_imported_again(project):
    project.write("a.jsonl", [("A?", "1")])
    project.load("")
    assert [(file.problem_set, file.present) for file in project.load("").files] == [("a", 1)]


@pytest.mark.parametrize("name", ["missing.jsonl", "*.jsonl", ""])
def test_naming_nothing_is_an_error(project, name):
    with pytest.raises(UsageError, match="Check the path"):
        project.load(name)


def test_an_unknown_protocol_is_an_error(project):
    with pytest.raises(UsageError, match="nowhere"):
        import_problems("nowhere://set.jsonl", workspace=project.workspace)


def test_a_folder_on_another_file_system(project):
    folder = f"/{project.folder.name}"
    fsspec.filesystem("memory").pipe(f"{folder}/a.csv.gz", gzip.compress(b"problem,gold\nA?,1"))
    import_problems(f"memory://{folder}", workspace=project.workspace)
    assert project.problems("question, source") == [("A?", f"memory://{folder}/a.csv.gz")]


def test_a_url_is_recorded_without_its_token(project):
    project.write("a.jsonl", [("A?", "1")])
    handler = partial(SimpleHTTPRequestHandler, directory=project.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            import_problems(f"{site}/a.jsonl?token=secret", workspace=project.workspace)
            with pytest.raises(UsageError, match=f"no file {site}/b.jsonl\\. "):
                import_problems(f"{site}/b.jsonl?token=secret", workspace=project.workspace)
        finally:
            server.shutdown()
    assert project.problems("source") == [(f"{site}/a.jsonl",)]


def run(project, *arguments, command=("import",)):
    line = [sys.executable, "-m", "stepmine", *command, *arguments, "-w", "workspace"]
    return subprocess.run(line, cwd=project.folder, capture_output=True, text=True)


def test_the_command_says_what_it_detected_and_prints_text_as_text(project):
    project.write("a.csv", "Title\nProblem;Answer (\x1b[31m)\nA?;1\nB?;\n".encode("utf-16"))
    result = run(project, "a.csv", "--name", "[bold]mine")
    assert result.returncode == 0
    assert "CSV with semicolons (UTF-16, header in row 2); question in `Problem`" in result.stdout
    assert "2 rows: 1 added to set [bold]mine, 1 rejected" in result.stdout
    assert "\x1b" not in result.stdout


def test_the_command_shows_a_guessed_encoding_and_takes_a_named_one(project):
    project.write("a.csv", "question,answer\nIs it £5?,1\n".encode("cp1252"))
    assert "Guessed Windows-1252, which gives 'Is it £5?,1'" in run(project, "a.csv").stderr
    project.write("b.csv", "question,answer\nLargest x ≤ 5?,5\n".encode("mac_roman"))
    assert "CSV (mac_roman)" in run(project, "b.csv", "--encoding", "mac_roman").stdout
    assert project.problems("question") == [("Is it £5?",), ("Largest x ≤ 5?",)]


def test_bad_input_exits_with_2_and_no_traceback(project):
    result = run(project, "missing.csv")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == "Error: There is no file missing.csv. Check the path.\n"


@pytest.mark.parametrize("command", [["import"], ["generate", "demo", "--problems"]])
def test_an_import_that_takes_no_row_fails_after_its_report(project, command):
    project.write("a.jsonl", [("A?", ""), ("B?", "notfound")])
    result = run(project, "a.jsonl", command=command)
    assert result.returncode == 2
    assert "2 rows: 0 added to set a, 2 rejected" in result.stdout + result.stderr
    assert "No problem was imported" in result.stderr
    assert project.load("a.jsonl").rejected == 2


@pytest.mark.parametrize("name", ["a.jsonl", "copy.jsonl"])
def test_rows_whose_problems_are_there_already_are_no_failure(project, name):
    rows = [("A?", "1"), ("B?", "")]
    project.load("a.jsonl", rows)
    assert run(project, project.write(name, rows)).returncode == 0


def test_a_dry_run_shows_the_first_problems_and_stores_nothing(project):
    rows = [
        {"setup": f"x is {n}.", "ask": "Find x.\x1b[31m", "picks": [n, 9], "answer": "A"}
        for n in range(5)
    ]
    flags = ["--question", "setup", "--question", "ask", "--options", "picks", "--dry-run"]
    result = run(project, project.write("a.jsonl", rows), *flags)
    assert "  | x is 2.\n  | \n  | Find x." in result.stdout
    assert "  | (A) 2\n  | (B) 9\n  Gold: A  or  2\n" in result.stdout
    assert "x is 3" not in result.stdout
    assert "\x1b" not in result.stdout
    assert (result.returncode, project.workspace.exists()) == (0, False)
