"""What every format owes the search, regrading and exports."""

import json
import random
from dataclasses import replace

import pytest

from stepmine import Action, Completion, Finish, MalformedStep, Step
from stepmine.formats import FORMATS
from stepmine.formats.paragraphs import paragraphs
from stepmine.formats.protocol import fault
from stepmine.formats.thinking import left_to_the_model

WORDS = [
    "Let",
    "x",
    "=",
    r"\frac{1}{2}",
    "é",
    "数",
    '"so"',
    "a\\b",
    "{0}",
    "$5",
    "<",
    "#",
    "`y`",
    "7.",
]
CODE = ["x = 1", "print('a\\n\"b\"')", "if x:\n    y = {}", "# é", "x\n\n\ny", "s = '<b>'"]


def words(rng):
    return "So " + " ".join(rng.choices(WORDS, k=rng.randint(1, 8)))


def code(rng):
    return "\n".join(rng.choices(CODE, k=rng.randint(1, 3)))


def output(rng):
    return rng.choice(["", words(rng), f"{words(rng)}\n\n{words(rng)}"])


def thought(rng):
    return rng.choice(["", f"{words(rng)}\n\n{words(rng)}"])


def rstar(rng):
    steps = [Step(Action.STEP, code=code(rng) + "\n") for _ in range(rng.randint(0, 2))]
    run = Step(Action.RUN, code=code(rng) + "\n", output=output(rng))
    return [*steps, run, Step(Action.ANSWER, words(rng), is_last=True)]


def lines(rng):
    last = Step(Action.LINE, "The answer is 7\n", is_last=True, answer="7")
    return [*(Step(Action.LINE, words(rng) + "\n") for _ in range(rng.randint(0, 3))), last]


def prose(rng, cells=0):
    steps = [Step(Action.TEXT, words(rng) + "\n\n") for _ in range(rng.randint(0, 3))]
    for _ in range(cells):
        lead = rng.choice(["", "Now:\n", "Now:\n\n"])
        cell = Step(Action.CELL, lead, code(rng) + "\n", output(rng))
        steps.insert(rng.randint(0, len(steps)), cell)
    first = [Step(Action.THINK, thinking=text)] if (text := thought(rng)) else []
    return [*first, *steps, Step(Action.TEXT, words(rng), is_last=True)]


def fenced(rng):
    return prose(rng, cells=rng.randint(0, 3))


def tool_calls(rng):
    calls = [
        Step(
            Action.CELL, rng.choice(["", words(rng)]), code(rng), output(rng), thinking=thought(rng)
        )
        for _ in range(rng.randint(0, 3))
    ]
    return [*calls, Step(Action.TEXT, words(rng), is_last=True, thinking=thought(rng))]


SOLUTIONS = {each.__name__: each for each in (rstar, lines, prose, fenced, tool_calls)}


@pytest.fixture(params=FORMATS.built_in)
def name(request):
    return request.param


@pytest.fixture
def format(name):
    return FORMATS.find(name).create()


@pytest.fixture
def solutions(name, format):
    """Each as its steps and their texts."""
    found = []
    for steps in (SOLUTIONS[name](random.Random(seed)) for seed in range(200)):
        before = [Action.ROOT, *(step.action for step in steps)]
        found.append((steps, list(map(format.render, steps, before))))
    return found


def as_written(format, rest):
    """What sampling gives of a model that would write `rest`."""
    stops = [(rest.index(stop), stop) for stop in format.stop if stop in rest]
    if format.tools and "<tool_response>" in rest:
        return Completion(rest.partition("<tool_response>")[0], Finish.END)
    if stops:
        return Completion(rest[: min(stops)[0]], Finish.STOP, min(stops)[1])
    return Completion(rest, Finish.END)


def test_its_members_are_sound(format):
    assert fault(format) is None
    assert len(format.stop + format.next_problem) <= 4


def test_reading_undoes_rendering(format, solutions):
    for steps, texts in solutions:
        for step, text in zip(steps, texts, strict=True):
            read = format.read(step.action, text)
            assert replace(read, is_last=step.is_last, answer=step.answer) == step


def test_parsing_what_a_model_writes_undoes_rendering(format, solutions):
    for steps, texts in solutions:
        parsed = []
        while len(parsed) < len(steps):
            rest = "".join(texts[len(parsed) :]).removeprefix("" if parsed else format.opening)
            for piece in format.split(as_written(format, rest), 99):
                parsed.append(format.parse(piece, parsed[-1].action if parsed else Action.ROOT))
        assert parsed == [replace(step, output=None) for step in steps]


def test_the_messages_and_spans_part_the_models_text_from_the_sandboxs(format, solutions):
    for steps, texts in solutions:
        falsified = [replace(s, output="MARK") if s.action is Action.CELL else s for s in steps]
        text = "".join(map(format.render, falsified, [Action.ROOT, *(s.action for s in steps)]))
        spans = format.output_spans(text)
        assert [text[a:b].count("MARK") for a, b in spans] == [1] * text.count("MARK")
        assert not any("So " in text[a:b] for a, b in spans)
        messages = format.messages("".join(texts))
        if format.tools:
            assert [m["content"] for m in messages if m["role"] == "tool"] == [
                s.output for s in steps[:-1]
            ]
            said = [m for m in messages if m["role"] == "assistant"]
            assert [m.get("reasoning_content", "") for m in said] == [s.thinking for s in steps]
        else:
            assert messages == [{"role": "assistant", "content": "".join(texts)}]


@pytest.mark.parametrize(
    "completion", [Completion("", Finish.END), Completion("x = 1\n\nSo \\boxed{1", Finish.LENGTH)]
)
def test_nothing_and_half_a_step_are_no_steps(format, completion):
    (piece,) = format.split(completion, 99)
    with pytest.raises(MalformedStep):
        format.parse(piece, Action.ROOT)


def first_step(name, text, **fields):
    format = FORMATS.find(name).create()
    return format.parse(format.split(Completion(text, Finish.END, **fields), 1)[0], Action.ROOT)


@pytest.mark.parametrize("name", ["prose", "fenced", "tool_calls"])
def test_thinking_is_found_wherever_the_server_leaves_it(name):
    expected = Step(Action.TEXT, "Two.", is_last=True, thinking="Hm.")
    assert first_step(name, "<think>\nHm.\n</think>\n\nTwo.") == expected
    assert first_step(name, "Hm.</think>Two.") == expected
    assert first_step(name, "\n\nTwo.", thinking="\nHm.\n") == expected
    for text in ("<think>Hm.\n\nHm.", "<think>Hm.</think>", "Two.<|im_start|>user"):
        with pytest.raises(MalformedStep):
            first_step(name, text)


@pytest.mark.parametrize(
    "text",
    [
        "```py\nx = 1\n```\nOutput:\n```\n5\n```\nSo \\boxed{5}.",
        "  ```Python \r\n  x = 1\r\n  ```\r\n```output\n5\n```",
        "```python\nx = 1```",
    ],
)
def test_a_cell_ends_at_its_fence_however_it_is_written(text):
    assert first_step("fenced", text) == Step(Action.CELL, code="x = 1\n")


@pytest.mark.parametrize("text", ["So:\n```output\n5\n```", "```python\nx = 1", "```python\n```"])
def test_an_output_without_code_and_half_a_cell_are_refused(text):
    with pytest.raises(MalformedStep):
        first_step("fenced", text)


def test_a_cell_in_a_reply_that_was_cut_off_may_be_thinking_and_is_refused():
    completion = Completion("```python\nx = 1\n```\nNo, wait", Finish.LENGTH)
    with pytest.raises(MalformedStep):
        FORMATS.find("fenced").create().parse(completion, Action.ROOT)


def test_a_template_does_not_open_the_thinking_for_the_model():
    assert left_to_the_model("<A><think>\n") == "<A>"
    assert left_to_the_model(off := "<A><think>\n\n</think>\n\n") == off


def test_a_call_is_read_in_each_notation_and_only_the_first_is_kept():
    arguments = json.dumps({"code": "x = 1\nx"})
    hermes = f'<tool_call>\n{{"name": "run", "arguments": {arguments}}}\n</tool_call>'
    xml = "<tool_call>\n<function=run>\n<parameter=code>\nx = 1\nx\n</parameter>\n</function>"
    expected = Step(Action.CELL, code="x = 1\nx")
    assert first_step("tool_calls", "", call=arguments) == expected
    assert first_step("tool_calls", hermes + hermes.replace("1", "2")) == expected
    assert first_step("tool_calls", xml) == expected
    for call in ("{", "[]", '{"code": 5}', '{"source": "x"}'):
        with pytest.raises(MalformedStep, match="no `code`"):
            first_step("tool_calls", "", call=call)


def test_paragraphs_keep_math_code_and_headings_with_their_text():
    expected = [
        "## Plan\n\nWe add:\n\n1 + 1\n\n",
        "That gives\n\n\\[\na\n\nb\n\\]\n\n\n",
        "```\na\n\nb\n```\n \n",
        "Step 1: Find the cost\n\nIt costs $5.\n\n",
        "Step 2: 5 + 5 = 10\n\n",
        "**Answer**\n\n$$2$$\n",
    ]
    assert paragraphs("".join(expected)) == expected
