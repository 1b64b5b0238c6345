"""Files of solutions that were written elsewhere."""

import json

import stepmine


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def query(workspace, sql):
    return [tuple(row.values()) for row in stepmine.sql(sql, workspace=workspace).to_pylist()]


def cell(code, output):
    return f"```python\n{code}\n```\n```output\n{output}\n```\n"


def boxed(value):
    return f"It is \\boxed{{{value}}}."
