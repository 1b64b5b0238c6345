"""The guest's decisions that need no sandbox to check."""

import ast
import errno
import os
import re
import struct
import sys
from importlib import import_module
from pathlib import Path

import pytest

from stepmine.sandbox import guest
from stepmine.sandbox.guest import purity, seccomp
from stepmine.sandbox.guest.purity import is_pure
from stepmine.sandbox.guest.settings import GuestFault


@pytest.mark.parametrize(
    "source",
    [
        "# open(type) in a comment\ntotal = sum(n * n for n in range(9))\nprint(f'{total:.2f}')",
        "from fractions import Fraction\nimport math\nx = math.floor(Fraction(7, 2).numerator)",
        "def f(n):\n    found = []\n    found.append(n)\n    return found",
        "print('{:.2f}'.format(1))",
        "from functools import cache\n@cache\ndef f(n): return n\nif __name__ == '__main__': f(1)",
        "x = = 1",
    ],
)
def test_plain_arithmetic_is_pure(source):
    assert is_pure([source])


@pytest.mark.parametrize(
    "source",
    [
        *("import math; math.pi = 3", "import math; math.pi += 1", "import math; del math.pi"),
        *("import math\nfor math.pi in [3]: pass", "import os", "import math, os", "import math.x"),
        *("from fractions import sys", "import fractions; fractions.sys", "from . import sqrt"),
        *("from functools import *", "().__class__", "__builtins__", "__import__('os')", "vars()"),
        *("f = setattr", "type('C', (), {})", "open('f')", "eval('1')", "exit()", "class C: pass"),
        *("def f(): yield", "async def f(): pass", "(n for n in []).gi_frame", "f'{globals()}'"),
        *("'{0.__self__}'.format(abs)", "t = '{}'; t.format(1)", "def f(a=open): pass"),
        *("match 1:\n case int(__class__=c): pass", "x = 1\n" * 10_000),
    ],
    ids=lambda source: source[:40],
)
def test_whatever_could_leave_a_trace_is_not(source):
    assert not is_pure(["x = 1", source])


def test_no_listed_attribute_of_a_listed_module_can_be_changed():
    for module in map(import_module, purity._MODULES):
        starred = getattr(module, "__all__", ()) if module.__name__ in purity._WHOLLY_SAFE else ()
        for name in purity._ATTRIBUTES.intersection(dir(module)).union(starred):
            value = getattr(module, name)
            assert callable(value) or isinstance(value, float | complex), name


def test_the_guest_imports_only_the_standard_library():
    for file in Path(guest.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                assert {a.name.split(".")[0] for a in node.names} <= sys.stdlib_module_names
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 1 or node.module.split(".")[0] in sys.stdlib_module_names


HEADERS = {
    "x86_64": "/usr/include/x86_64-linux-gnu/asm/unistd_64.h",
    "aarch64": "/usr/include/asm-generic/unistd.h",
}
AUDIT = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
ALLOW, KILL, ERRNO = 0x7FFF0000, 0x80000000, 0x50000


@pytest.mark.parametrize("machine", HEADERS)
def test_system_call_numbers_are_the_kernels(machine):
    if not os.path.exists(HEADERS[machine]):
        pytest.skip("the kernel's headers are not installed")
    defined = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", Path(HEADERS[machine]).read_text())
    kernel = {"newfstatat" if name == "fstatat" else name: int(n) for name, n in defined}
    assert seccomp.numbers(machine).items() <= kernel.items()
    assert seccomp.numbers(machine, seccomp.GATED).items() <= kernel.items()


def verdict(program, architecture, number, *arguments):
    """Interpret a filter, which lets one machine check the filter of another."""
    data = struct.pack("IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    at = held = 0
    while True:
        code, if_true, if_false, value = struct.unpack_from("HBBI", program, 8 * at)
        at += 1
        if code == 0x06:
            return value
        if code == 0x20:
            (held,) = struct.unpack_from("I", data, value)
        elif code == 0x54:
            held &= value
        else:
            passed = {0x15: held == value, 0x35: held >= value, 0x45: held & value}[code]
            at += if_true if passed else if_false


@pytest.mark.parametrize("machine", AUDIT)
def test_the_filter_allows_listed_calls_alone(machine):
    program, numbers, own = seccomp.build(machine), seccomp.numbers(machine), AUDIT[machine]
    allowed = {n for n in range(1024) if verdict(program, own, n) == ALLOW}
    need_arguments = {numbers[name] for name in ("clone", "kill", "tgkill", "ioctl")}
    assert allowed == set(numbers.values()) - need_arguments
    assert verdict(program, own, numbers["kill"], seccomp.OWN_PID, 15) == ALLOW
    assert verdict(program, own, 435) == ERRNO | errno.ENOSYS
    assert verdict(program, own, 0x40000000 | numbers["read"]) != ALLOW  # The x32 ABI.
    assert verdict(program, 0x40000003, numbers["read"]) == KILL  # The i386 ABI.


@pytest.mark.parametrize("machine", AUDIT)
def test_a_snapshots_filter_differs_only_in_what_it_must_ask_for(machine):
    plain, gated = seccomp.build(machine), seccomp.build(machine, gated=True)
    numbers = seccomp.numbers(machine) | seccomp.numbers(machine, seccomp.GATED)
    own, ask, fork = AUDIT[machine], 0x7FC00000, 0x01200011
    changed = {n for n in range(1024) if verdict(plain, own, n) != verdict(gated, own, n)}
    assert changed == {numbers[name] for name in ("kill", "tgkill", "sendmsg")}
    assert verdict(gated, own, numbers["kill"], seccomp.OWN_PID, 15) == ask
    assert verdict(gated, own, numbers["clone"], fork) == ask
    assert verdict(gated, own, numbers["clone"], fork | 0x100) == ERRNO | errno.EPERM  # CLONE_VM
    assert verdict(gated, own, numbers["prctl"], 1, 9) == ask
    assert verdict(gated, own, numbers["prctl"], 1, 0) == ERRNO | errno.EPERM


def test_an_unknown_architecture_is_refused():
    with pytest.raises(GuestFault, match="riscv64"):
        seccomp.build("riscv64")
