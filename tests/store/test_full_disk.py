"""A full disk is a message and exit status 1, wherever it is met."""

import resource
import subprocess
import sys

import pytest

from testbed.simulation.world import write_problems


def assert_refused(*arguments, **options):
    command = [sys.executable, "-m", "stepmine", *map(str, arguments)]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **options)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Cannot write")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("arguments", [["status"], ["sql", "--format", "csv", "SELECT 1"]])
def test_standard_output_is_full(mined, arguments):
    with open("/dev/full", "w") as full:
        assert_refused(*arguments, "-w", mined, stdout=full)


@pytest.mark.parametrize("room", [0, 100])
def test_an_import_has_no_room_for_its_temporary_files(tmp_path, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    file = write_problems(tmp_path / "puzzles.jsonl", 3, 0)
    assert_refused("import", file, "-w", tmp_path / "workspace", preexec_fn=limit)
