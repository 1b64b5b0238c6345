import errno
import gzip
import io
import json
import subprocess
import sys

import pytest

import stepmine

COMMAND = [sys.executable, "-m", "stepmine", "grade"]


def graded(path):
    out = io.StringIO()
    result = stepmine.grade(path, out=out)
    return result, [json.loads(line) for line in out.getvalue().splitlines()]


def test_rows_come_back_whole_and_in_order(tmp_path):
    rows = [
        ({"id": 1, "gold": r"\frac12", "predicted": "0.5", "note": "é\u001b[2J"}, "correct"),
        ({"gold": 27.0, "predicted": 28, "verdict": "stale"}, "wrong"),
        ({"gold": ["3", -3], "predicted": "-3"}, "correct"),
        ({"gold": "1, 2", "predicted": [2, 1]}, "correct"),
        ({"gold": "Yes", "predicted": True}, "correct"),
        ({"gold": "1", "predicted": None}, "no_answer"),
        ({"gold": None, "predicted": "1"}, "bad_gold"),
    ]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row) for row, _ in rows)
    path = tmp_path / "rows.jsonl.gz"
    path.write_bytes(gzip.compress(text.encode()))
    result, written = graded(path)
    assert written == [row | {"verdict": verdict} for row, verdict in rows]
    assert (result.rows, result.verdicts["correct"]) == (7, 4)


async def test_it_works_where_an_event_loop_is_running(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"gold": "1/2", "predicted": "0.5"}\n' * 3000)
    assert graded(path)[0].verdicts == {"correct": 3000}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"gold": "1", ', "not valid JSON"),
        (b"[1, 2]", "is not a JSON object"),
        (b'{"answer": "1", "predicted": "1"}', 'has no "gold"'),
        (b'{"gold": "\xe9", "predicted": "1"}', "is not UTF-8"),
        (b"[" * 100_000, "nests more than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_earlier_rows_are_kept(tmp_path, line, cause):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b'{"gold": "1", "predicted": "1"}\n' + line + b"\n")
    out = io.StringIO()
    with pytest.raises(stepmine.UsageError, match=f"Line 2 of .* {cause}"):
        stepmine.grade(path, out=out)
    assert json.loads(out.getvalue())["verdict"] == "correct"


def test_a_pipe_gets_each_verdict_before_input_ends(tmp_path):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    workspace = tmp_path / "unused"
    with subprocess.Popen([*COMMAND, "-", "-w", workspace], text=True, **pipes) as process:
        process.stdin.write('{"gold": "2^3", "predicted": "8"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["verdict"] == "correct"
        assert process.communicate() == ("", "Graded 1 row: 1 correct.\n")
    assert process.returncode == 0
    assert not workspace.exists()


def test_a_missing_file_is_a_usage_error(tmp_path):
    done = subprocess.run([*COMMAND, tmp_path / "none.jsonl"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Cannot read" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("gz", gzip.compress(b"")[:10]), ("zst", b"\x28\xb5\x2f\xfd"), ("xz", b"\xfd7zXZ\0")],
    ids=["gz", "zst", "xz"],
)
def test_a_damaged_archive_is_a_usage_error(tmp_path, suffix, start):
    (path := tmp_path / f"rows.jsonl.{suffix}").write_bytes(start + b"\xff" * 20)
    with pytest.raises(stepmine.UsageError, match="Cannot read"):
        graded(path)


def test_a_full_disk_is_an_expected_error(tmp_path):
    class FullDisk(io.StringIO):
        def write(self, text):
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "rows.jsonl"
    path.write_text('{"gold": "1", "predicted": "1"}\n')
    with pytest.raises(stepmine.StepmineError, match="No space left"):
        stepmine.grade(path, out=FullDisk())
