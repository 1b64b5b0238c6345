"""The public names, as a user's type checker and interpreter see them."""

import re
import subprocess
import sys
from pathlib import Path

import stepmine

ROOT = Path(stepmine.__file__).parents[1]
PROGRAM = """\
import stepmine
from stepmine import UsageError, generate

try:
    solved: int = generate("demo", workspace="runs/demo").solved
except UsageError:
    pass
stepmine.generat("demo")  # error: attr-defined
stepmine.generate("demo").sloved  # error: attr-defined
stepmine.status(workspace=1)  # error: arg-type
rows: str = stepmine.grade("answers.jsonl").rows  # error: assignment
"""


def test_mypy_knows_every_name_and_finds_a_users_mistakes(tmp_path):
    reveals = "".join(f"reveal_type(stepmine.{name})\n" for name in stepmine.__all__)
    (tmp_path / "user.py").write_text(PROGRAM + reveals)
    # From the root, so that the cache of `make lint` serves.
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "user.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout

    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(str(n), line.rpartition(" ")[2]) for n, line in lines if "# error" in line]
    assert re.findall(r"user.py:(\d+): error: .*\[([a-z-]+)\]$", output, re.M) == expected
    types = dict(zip(stepmine.__all__, re.findall(r'type is "(.*)"', output), strict=True))
    assert all(revealed.startswith(("def (", "Overload(def (")) for revealed in types.values())
    # `sql` returns a pyarrow.Table, and pyarrow has no type hints.
    assert [name for name, revealed in types.items() if revealed.endswith("-> Any")] == ["sql"]


def test_every_name_loads_and_none_before_it_is_used():
    script = "import sys, stepmine; print([m for m in sys.modules if m.startswith('stepmine.')])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"[]\n"
    assert all(getattr(stepmine, name).__name__ == name for name in stepmine.__all__)
