"""The report as one HTML file, whose content security policy lets nothing else load or run."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

_ASSETS = files(__package__) / "assets"
_SCRIPTS = (
    "dom.js", "maths.js", "address.js", "charts.js", "summary.js", "graph.js", "steps.js",
    "tree.js", "viewer.js", "plot.js", "evaluations.js", "imports.js", "main.js",
)  # fmt: skip
_STYLES = ("page.css", "maths.css", "viewer.css", "evaluations.css")


def to_json(value: Any) -> str:
    """JSON with no `<`, which therefore cannot end the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def render(data: dict[str, Any]) -> str:
    """The page. Users' and models' text enters it only as JSON, which the script sets as text."""
    script, style = "\n".join(map(_asset, _SCRIPTS)), "\n".join(map(_asset, _STYLES))
    return Template(_asset("page.html")).substitute(
        data=to_json(data),
        script=script,
        script_hash=_digest(script),
        style=style,
        style_hash=_digest(style),
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
