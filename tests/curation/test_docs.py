"""The docs against the code. To rewrite the column tables: python -m tests.curation.test_docs"""

import re
from pathlib import Path

import pytest

import stepmine
from stepmine.curation.catalog import VIEWS, description
from stepmine.curation.recipe import load_recipe, packaged_recipes
from stepmine.curation.views import sql_type
from stepmine.labeling.flags import FLAGS
from stepmine.schemas.records import Action, Status, Verdict
from stepmine.search.evidence import Contrast
from stepmine.search.tree import Node
from tests.curation.forest import GOLD, plant, store, tree_of

DOCS = Path(__file__).parents[2] / "docs"
COLUMNS = re.compile(r"(?<=<!-- columns -->\n).*(?=<!-- /columns -->)", re.DOTALL)
BASES = {
    "sft": "trajectories",
    "ppm": "pairs",
    "accuracy_by_set": "accuracy",
    "evaluations": "accuracy",
}


def page(name):
    return (DOCS / f"{name}.md").read_text()


def sql_blocks(name):
    return re.findall(r"```sql\n(.*?)```", page(name), re.DOTALL)


def column_tables():
    lines = []
    for view, schema in VIEWS.items():
        base = BASES.get(view)
        more = f" It has the columns of `{base}`, and these." if base else ""
        lines += ["", f"### `{view}`", "", description(schema) + more, ""]
        lines += ["| Column | Type | Meaning |", "| --- | --- | --- |"]
        lines += [
            f"| `{field.name}` | {sql_type(field.type)} | {description(field)} |"
            for field in schema
            if not base or field.name not in VIEWS[base].names
        ]
    return "\n".join(lines) + "\n\n"


def test_the_column_tables_are_the_schemas():
    assert COLUMNS.search(page("tables"))[0] == column_tables(), __doc__


def test_every_name_is_documented():
    parameters = [name for each in packaged_recipes() for name in load_recipe(each).parameters]
    contrasts = [f"contrast_{each}" for each in Contrast if each not in ("substance", "thinking")]
    wanted = {
        "recipes": [*packaged_recipes(), *parameters, *FLAGS, *contrasts],
        "tables": [*Status, *Verdict, *Action],
    }
    for name, words in wanted.items():
        assert [word for word in words if f"`{word}`" not in page(name)] == []


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    medium = tree_of(
        (["x = 3 + 4"], GOLD), (["x = 3 * 4", "y = 1"], "12"), (["x = 3 * 4", "y = 2"], "12")
    )
    medium.root.children[1].prior = 0.9
    crash = Node(Action.STEP, status=Status.EXCEPTION, error="NameError: y", generated_tokens=30)
    medium.add(medium.root, crash)
    medium.root.children[0].generated_tokens = 10
    workspace = plant(
        tmp_path_factory.mktemp("docs"), {"first": medium, "later": tree_of((["x = 1"], "?"))}
    )
    store(workspace, {"later": tree_of((["x = 7"], GOLD))}, round=2)
    return workspace


def test_the_cookbook_answers_its_questions(workspace):
    step = "<code>\nx = 3 {} 4\n<end_of_step>\n".format
    first_rows = [
        (1, "problems-0", 2, 0.5),
        ("later",),
        (1, 40, 1, 40),
        ("exception", 1, 30, 0.75),
        ("NameError", 1, "NameError: y"),
        (1.0, step("+")),
        ("first", "", step("+"), step("*"), 2.0),
        (GOLD, "?", "undecided", 1),
        (1, "uncorroborated", 1),
        ("first", step("*"), 0.9, 2),
    ]
    with stepmine.connect(workspace=workspace) as connection:
        assert [connection.sql(each).fetchall()[0] for each in sql_blocks("cookbook")] == first_rows


def test_the_example_recipe_runs(workspace, tmp_path, rows_of):
    (recipe := tmp_path / "mine.sql").write_text(*sql_blocks("recipes"))
    assert len(rows_of(recipe, workspace)) == 2
    with pytest.raises(stepmine.EmptyExport, match="many_steps dropped the last 2"):
        rows_of(recipe, workspace, max_steps=2)


@pytest.mark.parametrize("name", ["evaluate", "retrieval"])
def test_a_pages_query_fits_the_views(name, workspace):
    assert "run" in stepmine.sql(*sql_blocks(name), workspace=workspace).column_names


def test_a_glob_reads_what_the_view_shows(mined):
    [query] = sql_blocks("tables")
    by_glob = stepmine.sql(query.replace("runs/default", str(mined)), workspace=mined)
    by_view = stepmine.sql("SELECT round, count(*) FROM trajectories GROUP BY 1", workspace=mined)
    assert by_glob.to_pylist() == by_view.to_pylist() != []


if __name__ == "__main__":
    (DOCS / "tables.md").write_text(COLUMNS.sub(lambda _: column_tables(), page("tables")))
