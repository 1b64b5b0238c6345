"""The program that a solution gives as its answer."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from textwrap import dedent

from stepmine.schemas.records import Action, Step

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SUPPORT = (*DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
_FENCE = re.compile(r"^[ \t]*```[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
_READS_INPUT = re.compile(r"\binput\(|\bstdin\b|\bopen\(0")
_DEFINES = re.compile(r"^\s*(?:async +)?(?:def|class) \w", re.MULTILINE)


def last_program(steps: Sequence[Step]) -> str | None:
    """The last block of code that defines something or reads input; or else the last block.

    A later block that only tries it out is passed over. Since blocks share their variables, it
    gets the imports, definitions and assignments that it needs from earlier ones.
    """
    blocks = list(_blocks(steps))
    if not blocks:
        return _bare_code("".join(step.reasoning for step in steps))
    programs = [at for at, b in enumerate(blocks) if _DEFINES.search(b) or _READS_INPUT.search(b)]
    at = programs[-1] if programs else len(blocks) - 1
    return "".join([*_support(blocks[at], blocks[:at]), blocks[at]])


def parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def read_names(tree: ast.AST) -> set[str]:
    return {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def bound_names(tree: ast.AST) -> set[str]:
    """In any scope."""
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                names.add(name)
            case ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(module, alias):
                names.add(alias or module.partition(".")[0])
    return names


def _blocks(steps: Sequence[Step]) -> Iterator[str]:
    """Code that was run, and Python that the words quote."""
    open_block = ""
    for step in steps:
        for language, code in _FENCE.findall(step.reasoning):
            if language.lower().startswith("py") or (not language and _DEFINES.search(code)):
                yield dedent(code) if _DEFINES.search(code) or _READS_INPUT.search(code) else code
        open_block += step.code
        if open_block and step.action is not Action.STEP:
            yield open_block
            open_block = ""
    yield from filter(None, [open_block])


def _bare_code(text: str) -> str | None:
    """A solution that is code and nothing else. It may be the body of a function."""
    is_body = text.lstrip("\n").startswith((" ", "\t"))
    module = parsed(f"def f():\n{text}" if is_body else text)
    words = (ast.Module, ast.Expr, ast.Name, ast.Constant, ast.Load)
    if _DEFINES.search(text) or (
        module and not all(isinstance(n, words) for n in ast.walk(module))
    ):
        return text.strip("\n") + "\n"
    return None


def _support(program: str, earlier: Sequence[str]) -> list[str]:
    if (module := parsed(program)) is None:
        return []
    known, found = bound_names(module), list[str]()
    needed = read_names(module) - known
    statements = [each for block in earlier if (tree := parsed(block)) for each in tree.body]
    for statement in reversed(statements):
        own = {statement.name} if isinstance(statement, DEFINITIONS) else bound_names(statement)
        if isinstance(statement, _SUPPORT) and (own & needed or "*" in own):
            found.insert(0, ast.unparse(statement) + "\n")
            known |= own
            needed = (needed - own) | (read_names(statement) - bound_names(statement) - known)
    return found
