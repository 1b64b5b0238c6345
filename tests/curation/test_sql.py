import csv
import io
import json
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import stepmine
from stepmine.curation.catalog import VIEWS
from tests.curation.forest import GOLD, add_problems, plant, tree_of

HOSTILE = "=1+1 <script>alert(1)</script> [red]:smile: \x1b[2J\x1b]0;title\x07\x9b31m\u202e"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    tree = tree_of((["x = 3 + 4"], GOLD), (["x = 3 + 4"], "8"), (["x = 3 + 4"], GOLD))
    return plant(tmp_path_factory.mktemp("sql"), {HOSTILE: tree})


@pytest.fixture
def sql(cli, workspace):
    return lambda *arguments: cli("sql", "-w", workspace, *arguments)


@pytest.mark.parametrize("format", ["table", "csv", "json", "jsonl"])
def test_no_format_lets_text_act_on_a_terminal(sql, format):
    query = f'SELECT question, [question] AS listed, 1 AS "{HOSTILE}" FROM problems'
    out = sql(query, "--format", format).out
    assert "<script>alert(1)</script> [red]:smile:" in out
    assert not set(out) & set("\x1b\x07\x9b\u202e")


def test_nor_does_an_error(sql):
    result = sql("SELECT question::INT FROM problems")
    assert result.status == 2
    assert "\\x1b[2J" in result.err
    assert "\x1b" not in result.err


def test_csv_cells_are_no_formulas_and_numbers_stay_numbers(sql):
    cells = "question AS \"=a\", '@x', ' +A1', '-A1', '-5', -2.5, 'a,\"b\"\nc', NULL, [1, 2]"
    names, row = csv.reader(
        io.StringIO(sql(f"SELECT {cells} FROM problems", "--format", "csv").out)
    )
    assert names[0] == "'=a"
    assert row[0].startswith("'=1+1 <script>")
    assert row[1:] == ["'@x", "' +A1", "'-A1", "-5", "-2.5", 'a,"b"\nc', "", "[1, 2]"]


def test_json_is_one_strict_array_that_loses_nothing(sql):
    cells = (
        "question, sum(row) AS n, 1 AS n, 'nan'::DOUBLE AS x, DATE '2020-01-02' AS d, MAP {1: 2} m"
    )
    out = sql(f"SELECT {cells} FROM problems GROUP BY ALL", "--format", "json").out
    row = {"question": HOSTILE, "n": 1, "n_1": 1, "x": None, "d": "2020-01-02", "m": {"1": 2}}
    assert json.loads(out) == [row]
    assert json.loads(sql("FROM rejects", "--format", "json").out) == []


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_types_that_json_lacks_are_duckdbs_text(sql, format):
    cells = "'infinity'::DATE a, INTERVAL 3 DAY a, [BLOB 'xy'] c, (10 ** 6)::BIGNUM d, '101'::BIT e"
    result = sql(f"SELECT {cells}, range FROM range(2) ORDER BY range DESC", "--format", format)
    assert result.status == 0
    assert all(text in result.out for text in ("infinity", "3 days", "[xy]", "1000000", "101"))
    if format == "json":
        assert [row["range"] for row in json.loads(result.out)] == [1, 0]


def test_a_comment_may_follow_the_semicolon(sql):
    assert sql("SELECT DATE '2020-01-02' d; -- é", "--format", "csv").out == "d\n2020-01-02\n"


def test_nan_is_not_null_where_the_format_can_tell(sql):
    query = "SELECT 'nan'::DOUBLE a, 'inf'::DOUBLE b, NULL c"
    assert sql(query).out.splitlines()[3].replace("│", "").split() == ["nan", "inf", "NULL"]
    assert sql(query, "--format", "csv").out.splitlines()[1] == "NaN,Infinity,"


def test_parquet_of_a_join_can_be_read(sql, tmp_path):
    assert sql("SELECT 1 a, 2 a", "--out", tmp_path / "out.parquet").status == 0
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"a": 1, "a_1": 2}]


def test_a_log_that_standard_output_goes_to_is_added_to(workspace, tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    command = [sys.executable, "-m", "stepmine", "sql", "SELECT 1 n", "-w", workspace]
    with log.open("a") as file:
        subprocess.run([*command, "--format", "csv", "-o", "/dev/stdout"], stdout=file, check=True)
        file.write("after\n")
    assert log.read_text() == "before\nn\n1\nafter\n"


def test_a_table_shows_lines_and_q_values(sql):
    out = sql("SELECT text, q_values FROM sft").out
    assert "[0.3333, 1.0, 1.0]" in out
    lines = [line.strip("│ ").split("  ")[0] for line in out.splitlines()]
    assert lines[lines.index("x = 3 + 4") + 1] == "<end_of_step>"
    assert "── row 1 " in sql("FROM sft").out


def test_a_table_says_when_rows_are_left_out(sql):
    result = sql("FROM range(1000000000)", "--max-rows", 3)
    assert [line.strip("│ ") for line in result.out.splitlines()[3:-1]] == ["0", "1", "2"]
    assert "first 3 rows" in result.err


def test_files_in_and_out(sql, tmp_path):
    (script := tmp_path / "q.sql").write_text(
        "CREATE TABLE t AS FROM problems; SELECT question FROM t;"
    )
    out = tmp_path / "new" / "out.parquet"
    assert sql("--file", script, "--out", out).status == 0
    assert pq.read_table(out).to_pylist() == [{"question": HOSTILE}]
    late = "SELECT CASE WHEN range < 300000 THEN 1 ELSE error('late') END FROM range(400000)"
    result = sql(late, "--out", out)
    assert (result.status, "late" in result.err) == (2, True)
    assert pq.read_table(out).to_pylist() == [{"question": HOSTILE}]
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FROM trajectory"], "sql --views"),
        (["SELEC 1"], "syntax error"),
        ([" "], "no SQL"),
        (["SELECT 1", "--format", "parquet"], "--out"),
        (["SELECT 1", "--out", "rows.xlsx"], "--format"),
        (["--views", "node"], "Did you mean nodes?"),
    ],
)
def test_bad_usage(sql, arguments, message):
    result = sql(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_the_shell_goes_on_after_an_error(sql, monkeypatch):
    typed = io.StringIO(
        "FROM nope;\n.format json\n.views ppm\nSELECT 'é;\n' AS a -- b;\n, 2 AS c; -- end\n"
    )
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    result = sql()
    assert result.status == 0
    assert "nope" in result.err
    assert "chosen_q" in result.out
    assert json.dumps({"a": "é;\n", "c": 2}) in result.out


def test_ctrl_c_stops_a_query_that_has_begun_to_answer(workspace):
    query = "FROM range(1000000000000) WHERE range < 2000000 OR hash(range) = 1"
    command = [sys.executable, "-m", "stepmine", "sql", query, "-w", workspace, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"range\n"
            process.send_signal(signal.SIGINT)
            _, error = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, b"Interrupted" in error) == (1, True)


def test_views_have_their_documented_columns_even_when_empty(workspace, tmp_path):
    add_problems(empty := tmp_path / "empty", tmp_path, [{"question": "q"}])
    for each in (workspace, empty):
        with stepmine.connect(workspace=each) as connection:
            assert {name for (name,) in connection.sql("SHOW TABLES").fetchall()} == set(VIEWS)
            for name, schema in VIEWS.items():
                found = connection.sql(f"FROM {name}").to_arrow_table().schema
                assert (found.names, found.types) == (schema.names, schema.types)


def test_spills_stay_out_of_the_working_folder(workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with stepmine.connect(workspace=workspace) as connection:
        connection.execute("SET threads = 1; SET memory_limit = '20MB'")
        connection.execute("CREATE TABLE big AS SELECT hash(range) FROM range(4000000)")
        assert connection.sql("FROM duckdb_temporary_files()").fetchall()
        assert not list(tmp_path.iterdir())


def test_the_command_reads_a_pipe_and_loads_no_heavy_library(workspace):
    command = [sys.executable, "-X", "importtime", "-m", "stepmine", "sql", "-w", workspace]
    done = subprocess.run(
        [*command, "--format", "csv"],
        input="SELECT count(*) n FROM sft",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "n\n1\n")
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "duckdb" in loaded
    assert not loaded & {"apache_beam", "torch", "sympy", "docker", "pandas"}
