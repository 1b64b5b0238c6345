import re
from functools import partial
from pathlib import Path

import pytest

from stepmine.formats.boxed import last_boxed
from stepmine.formats.markers import MARKERS
from stepmine.formats.rstar import Rstar
from stepmine.formats.templates import QUESTION, packaged_templates, render
from stepmine.sandbox import open_sandbox
from stepmine.schemas.job import SandboxSpec
from stepmine.schemas.records import Action, Completion, Finish
from stepmine.search.expander import Expander
from stepmine.search.tree import Node, Tree


def parse(text, stop, after="step", finish="stop"):
    """The step's text as the search stores it, or why it is dropped."""
    expander = Expander(Tree(), None, 0, format=Rstar(), generator=None, find_answer=None)
    completion, parent = Completion(text, Finish(finish), stop), Node(Action(after))
    node = expander.candidate(parent, completion, partial(Rstar().parse, after=parent.action))
    return node.text if node.status == "ok" else node.status


@pytest.mark.parametrize(
    ("text", "stop", "after", "expected"),
    [
        ("x = 1", "<end_of_step>", "root", "<code>\nx = 1\n<end_of_step>\n"),
        ("\n\nx = 1  \n\n", "<end_of_step>", "step", "x = 1\n<end_of_step>\n"),
        ("print(x)\n", "<output>", "step", "print(x)\n<end_of_code>\n"),
        ("\n", "<end_of_code>", "step", "<end_of_code>\n"),
        ("\n<code>\ny = 2\n", "<end_of_step>", "run", "<code>\ny = 2\n<end_of_step>\n"),
        (" <answer> It is 2 ", "<end_of_answer>", "run", "<answer>It is 2<end_of_answer>"),
        ("", "<end_of_code>", "root", "malformed"),
        ("\n", "<end_of_step>", "step", "malformed"),
        ("x = 1", "<end_of_answer>", "step", "malformed"),
        ("It is 2", "<end_of_answer>", "run", "malformed"),
        ("<answer>2", "<output>", "run", "malformed"),
        # A server that does not say which string stopped it.
        ("x = 1 # print(x)", None, "step", "x = 1 # print(x)\n<end_of_step>\n"),
        ("print(x)", None, "step", "print(x)\n<end_of_step>\n"),
        ("", None, "step", "<end_of_code>\n"),
        ("<answer>2", None, "run", "<answer>2<end_of_answer>"),
    ],
)
def test_parse_step(text, stop, after, expected):
    assert parse(text, stop, after) == expected


@pytest.mark.parametrize(("text", "after"), [("print(1)", "step"), (r"<answer>\boxed{1}", "run")])
def test_a_step_cut_by_the_token_limit_is_truncated(text, after):
    assert parse(text, None, after, finish="length") == "truncated"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\boxed{1} or rather \boxed{\frac{1}{2}}.", r"\frac{1}{2}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{\left\{x\right.}", r"\left\{x\right."),
        (r"$\boxed 5$", "5"),
        (r"\fbox {7}", "7"),
        (r"\boxed{1} \boxed{2", None),
        (r"\boxed{ }", None),
        ("the boxed answer is 3", None),
    ],
)
def test_last_boxed(text, expected):
    assert last_boxed(text) == expected


def test_the_tuned_prompt_is_the_published_one_and_a_question_stays_text():
    assert render(Rstar.tuned_prompt, "Is {question} in {0}?") == (
        "<|user|>:\nIs {question} in {0}?\n"
        "<|assistant|>: Let's think step by step and solve the problem with code."
    )


@pytest.mark.parametrize("name", packaged_templates())
async def test_bootstrap_examples_print_what_they_claim(name):
    template = packaged_templates()[name]
    assert template.endswith(f"{QUESTION}\n")
    examples = re.findall(r"^(<code>\n.*?)<output>(.*?)<end_of_output>", template, re.M | re.S)
    assert len(examples) == 3
    async with open_sandbox(SandboxSpec()) as sandbox:
        for text, output in examples:
            assert (
                await sandbox.run([Rstar().read(Action.RUN, text).code])
            ).stdout == output + "\n"


def test_no_file_outside_the_formats_spells_a_marker():
    """The import rules cannot see into SQL and scripts."""
    package = Path(__file__).parents[2] / "stepmine"
    files = [p for suffix in ("py", "sql", "js", "html") for p in package.rglob(f"*.{suffix}")]
    spelling = {p for p in files if any(marker in p.read_text() for marker in MARKERS)}
    assert spelling == {package / "formats/markers.py"}
