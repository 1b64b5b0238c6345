"""From a cell of a file to steps. Nothing here is run."""

import json

import pytest

from stepmine.formats import FORMATS, Format
from stepmine.problems.rows import Rejection, UnreadableFile
from stepmine.problems.solutions import stated_answer
from stepmine.runs.imports.outputs import prints_again
from stepmine.runs.solutions.shapes import decoded, read_lists_as
from stepmine.runs.solutions.steps import read_steps
from stepmine.schemas.records import Action, Step
from stepmine.search.tree import Node
from tests.support.recordings import boxed, cell

OWN = "examples/numbered_steps.py:NumberedSteps"
USER = {"role": "user", "content": "What is 6 times 7?"}
LAST = {"role": "assistant", "content": boxed(42)}
ARGUMENTS = json.dumps({"code": "6 * 7"})
INLINE = f'Multiply.\n<tool_call>\n{{"name": "python", "arguments": {ARGUMENTS}}}\n</tool_call>'
FENCE = "Multiply.\n```python\n6 * 7\n```"


def steps(name, given, first_error=None):
    """Each step's words, code and recorded output."""
    format, after, found = FORMATS.find(name).create(), Action.ROOT, []
    for completion, output in read_steps(format, given, first_error)[0]:
        step = format.parse(completion, after)
        found.append((step.reasoning.strip(), step.code.strip(), output))
        after = step.action
    return found


def said(text, role="assistant"):
    return {"role": role, "content": text}


def call(name, code):
    return {"id": name, "function": {"name": "python", "arguments": {"code": code}}}


CHATS = {
    "tool calls": [
        said("Multiply.") | {"tool_calls": [{"id": "a", "function": {"arguments": ARGUMENTS}}]},
        said("42", "tool"),
    ],
    "responses": [
        {"type": "message"} | said([{"type": "output_text", "text": "Multiply."}]),
        {"type": "function_call", "call_id": "a", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "a", "output": "42"},
    ],
    "mathcoder": [said("Multiply.", "text"), said("6 * 7\r\n", "code"), said("42", "execution")],
    "parts": [
        said([{"type": t, "content": c} for t, c in (("text", "Multiply."), ("code", "6 * 7"))]),
        said("42", "execution"),
    ],
    "sharegpt": [
        {"from": "gpt", "value": "Multiply."},
        {"from": "function_call", "value": f'{{"name": "python", "arguments": {ARGUMENTS}}}'},
        {"from": "observation", "value": "42"},
    ],
}
MULTIPLIED = [("Multiply.", "6 * 7", "42"), (boxed(42), "", None)]


@pytest.mark.parametrize("format", ["fenced", "tool_calls"])
@pytest.mark.parametrize("chat", CHATS)
def test_every_kind_of_chat_gives_the_same_steps(format, chat):
    assert steps(format, [said("Be brief.", "system"), USER, *CHATS[chat], LAST]) == MULTIPLIED


@pytest.mark.parametrize(
    ("format", "given"),
    [
        ("fenced", f"Multiply.\n{cell('6 * 7', 42)}{boxed(42)}<|im_end|>\n"),
        ("fenced", f"{FENCE}\n\n```output\n42\n```\n\n{boxed(42)}".replace("\n", "\r\n")),
        ("fenced", [f"Multiply.\n{cell('6 * 7', 42)}", boxed(42)]),
        ("fenced", [USER, said(FENCE), said("```output\n42\n```", "user"), LAST]),
        ("fenced", [USER, said(FENCE), said("42", "tool"), LAST]),
        ("tool_calls", f"{INLINE}\n<tool_response>\n42\n</tool_response>\n{boxed(42)}"),
        ("tool_calls", [USER, said(INLINE), said("42", "tool"), LAST]),
    ],
)
def test_texts_and_lists_give_those_steps_too(format, given):
    assert steps(format, given) == MULTIPLIED


def test_outputs_of_parallel_calls_go_by_their_ids():
    asking = said("") | {"tool_calls": [call("a", "1"), call("b", "2")]}
    results = [said(output, "tool") | {"tool_call_id": key} for key, output in ("b2", "a1")]
    found = steps("tool_calls", [USER, asking, *results, LAST])
    assert found[:2] == [("", "1", "1"), ("", "2", "2")]


class Tagged(Format):
    tuned_prompt = "{question}"
    stop = ("</py>",)

    def parse(self, completion, after):
        words, _, code = completion.text.partition("<py>")
        return Step(Action.CELL if code else Action.TEXT, words, code, is_last=not code)

    def render(self, step, after):
        code = step.code and f"<py>{step.code}</py>\n"
        return step.reasoning + code + ("" if step.output is None else f"<out>{step.output}</out>")

    def read(self, action, text):
        return Step(action, text)


@pytest.mark.parametrize("stop", ["</py>", "<out>"])
def test_outputs_in_a_format_of_ones_own_are_known_by_how_it_renders_them(stop):
    format = Tagged()
    format.stop = (stop,)
    written, _ = read_steps(format, f"<py>6 * 7</py>\n<out>42</out>{boxed(42)}", None)
    assert [output for _, output in written] == ["42", None]
    assert written[1].completion.text == boxed(42)


def test_code_in_thinking_is_no_cell():
    found = steps("fenced", f"<think>\n{cell('1', 2)}</think>\n\n{boxed(42)}")
    assert found == [("", "", None), (boxed(42), "", None)]


def test_rstar_and_a_format_of_ones_own_are_cut_at_their_stops():
    parts = [
        "<code>\nx = 6\n<end_of_step>\n",
        "print(x * 7)\n<end_of_code>\n<output>42<end_of_output>\n",
        f"<answer>{boxed(42)}<end_of_answer>",
    ]
    expected = [("", "x = 6", None), ("", "print(x * 7)", "42"), (boxed(42), "", None)]
    assert steps("rstar", "".join(parts)) == steps("rstar", parts) == expected
    lines = ["1. Multiply.", "Answer: 42"]
    assert steps(OWN, "\n\n".join(lines)) == steps(OWN, lines) == [(s, "", None) for s in lines]


@pytest.mark.parametrize(
    ("format", "given", "first_error", "reason", "detail"),
    [
        ("prose", " ", None, "no_solution", "empty"),
        ("prose", 42, None, "no_solution", "int"),
        ("prose", [USER], None, "no_solution", "says nothing"),
        ("prose", "\ud800", None, "broken", "not text"),
        ("prose", ["a", "", "b"], None, "malformed", "step 1: it is empty"),
        ("prose", "<think>cut off", None, "malformed", "do not match"),
        ("prose", [USER, LAST, said("Sure?", "user"), LAST], None, "malformed", "speaks again"),
        ("prose", [USER, *CHATS["mathcoder"], LAST], None, "malformed", "calls a tool"),
        ("prose", [USER, LAST, said("4", "tool"), LAST], None, "malformed", "no code"),
        pytest.param("prose", "a\n" * 20_001, None, "too_large", "20,000 lines", id="lines"),
        ("prose", ["a"] * 257, None, "too_large", "256 steps"),
        ("fenced", [cell("1", 1) + "So 1.", boxed(1)], None, "malformed", "step 0: it goes on"),
        (OWN, ["a\nb", "Answer: 1"], None, "malformed", "2 steps"),
        (OWN, "Answer: 1\nb", None, "malformed", "more follows"),
        ("tool_calls", [USER, *CHATS["responses"]], None, "unfinished", "stops before"),
        ("prose", ["a", "b"], 2, "bad_first_error", "from 0 to 1"),
        ("prose", ["a", "b"], -2, "bad_first_error", "from 0 to 1"),
        ("prose", ["a", "b"], True, "bad_first_error", "not a step's number"),
        ("prose", ["a", "b"], 0.5, "bad_first_error", "not a step's number"),
        ("prose", "<think>a</think>b", 0, "bad_first_error", "thinking"),
        ("prose", "# Plan\n\na\n\nb", 1, "bad_first_error", "3 paragraphs make 2 steps"),
        ("fenced", cell("1", 1), 1, "bad_first_error", "from 0 to 0"),
    ],
)
def test_what_cannot_be_read_without_doubt_is_rejected(format, given, first_error, reason, detail):
    with pytest.raises(Rejection) as fault:
        steps(format, given, first_error)
    assert fault.value.reason == reason
    assert detail in fault.value.detail


@pytest.mark.parametrize(("given", "read"), [(" 1", 1), (1.0, 1), ("-1", -1), ("", None)])
def test_a_first_error_may_be_spelt_as_tables_spell_it(given, read):
    assert read_steps(FORMATS.find("prose").create(), ["a", "b"], given)[1] == read


@pytest.mark.parametrize("text", ['["a\\n", "b"]', "['a\\n', 'b']", "['a\\n'\n 'b']"])
def test_a_list_in_a_table_is_read_as_json_python_or_numpy_print_it(text):
    assert decoded(text) == ["a\n", "b"]


def test_a_damaged_list_is_not_taken_for_a_text():
    with pytest.raises(Rejection):
        decoded('["a", b"]')
    assert decoded("[1] gives 2, so [3]") == "[1] gives 2, so [3]"


@pytest.mark.parametrize(
    ("lists", "errors", "read"),
    [
        ([["a", "b", boxed(1)], [boxed(2), "c", boxed(1)]], [], "steps"),
        ([[boxed(1), boxed(2)], [boxed(1), "cut off"]], [], "texts"),
        ([["a"], ["b"]], [], "texts"),
        ([[boxed(1), boxed(2)]], [0], "steps"),
        ([["a", "b"]], [[0, -1]], "texts"),
    ],
)
def test_lists_are_steps_or_texts_by_where_answers_stand(lists, errors, read):
    assert read_lists_as(lists, errors)[0] == read


@pytest.mark.parametrize("items", [["a", "b"], [boxed(1), boxed(1), "a", boxed(1)]])
def test_lists_that_could_be_either_are_refused(items):
    with pytest.raises(UnreadableFile, match="--lists steps or --lists texts"):
        read_lists_as([items], [])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("9 * 2 = 18\n#### 18", "18"),
        ("The answer is: 3/4", "3/4"),
        (
            "Final Answer: The final answer is $\\frac{4}{7}$. I hope it is correct.",
            "$\\frac{4}{7}$",
        ),
        ("So the answer is 72.", "72"),
        ("#### Step 2 is done here", None),
        ("She has 72 left.", None),
        ("The final answer is what we found above.", None),
    ],
)
def test_an_answer_with_no_box_must_be_pointed_out(text, answer):
    assert stated_answer(text) == answer


TRACEBACK = "Traceback (most recent call last):\n    x = y\n\x1b[31mNameError\x1b[0m: no y"
LONG = "".join(map(str, range(300)))


@pytest.mark.parametrize(
    ("recorded", "stdout", "error", "same"),
    [
        ("[1,  2]\n", "[1, 2]", None, True),
        ("[-5]", "[-5.00000000000000]", None, True),
        ("0.30000000000000004", "0.3", None, True),
        ("(2.5, True)", "(np.float64(2.5), np.True_)", None, True),
        (LONG[:200] + "..." + LONG[-200:], LONG, None, True),
        (LONG, f"{LONG[:50]}\n[690 characters left out]\n{LONG[-50:]}", None, True),
        (TRACEBACK, "", "NameError: name 'y' is not defined", True),
        (f"1\n{TRACEBACK}", "1\n", "NameError: name 'y' is not defined", True),
        (f"2\n{TRACEBACK}", "1\n", "NameError: name 'y' is not defined", False),
        (TRACEBACK, "", "TypeError: no y", False),
        (TRACEBACK, "4", None, False),
        ("4", "4\n", "NameError: no y", False),
        ("1 2", "12", None, False),
        ("5", "-5", None, False),
        ("0.333", "0.3333", None, False),
        ("0.0", "1e-15", None, False),
        ("123456789012345678901", "123456789012345678902", None, False),
        ("", "4", None, False),
    ],
)
def test_outputs_are_compared_by_what_they_say(recorded, stdout, error, same):
    step = Step(Action.CELL, output=stdout + (error or ""))
    node = Node(Action.CELL, stdout=stdout, error=error, step=step)
    assert prints_again(node, recorded) is same
