"""Reading and validating a job, from a YAML file or a packaged preset."""

import difflib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from stepmine.curation.recipe import packaged_recipes
from stepmine.formats import FORMATS
from stepmine.formats.templates import packaged_templates
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import ANY, Job, ProseSpec
from stepmine.search.strategies import MUTUAL, STRATEGIES
from stepmine.tasks.registry import TASKS

JobSource = Job | Mapping[str, Any] | str | os.PathLike[str]
Overrides = Mapping[str, Any] | Sequence[str]

S = TypeVar("S", bound=BaseModel)

_PRESETS = Path(__file__).parent / "presets"
_MAX_BYTES = 1 << 20
_CODE_KEYS = (FORMATS.key, TASKS.key, STRATEGIES.key, "task.verifier")
"""Each may name a file of the user's."""


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which plain YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_job(job: JobSource, overrides: Overrides = ()) -> Job:
    """Validate a job: a YAML file, a preset's name, a mapping or a `Job`.

    `overrides` holds `key=value` texts whose values are YAML, or maps dotted keys to values.
    Relative paths in a file are relative to that file.
    """
    return _checked(*_settings(job, overrides))


def load_review_job(job: JobSource, overrides: Overrides = ()) -> Job:
    """As `load_job`, for a job that needs a `reviewer`. It may have no policy."""
    name, settings = _settings(job, overrides)
    if not settings.get("reviewer"):
        raise UsageError(
            f"{name} has no reviewer. Add one, as with --set reviewer.backend=server "
            "--set reviewer.url=http://127.0.0.1:8000/v1 --set reviewer.model=NAME."
        )
    return _checked(name, {"policy": {"model": "none"}, **settings})


def is_for_review(job: JobSource, overrides: Overrides = ()) -> bool:
    """Whether a job has a reviewer and no policy."""
    _, settings = _settings(job, overrides)
    return bool(settings.get("reviewer")) and "policy" not in settings


def _settings(job: JobSource, overrides: Overrides) -> tuple[str, Mapping[str, Any]]:
    """What errors call the job, and its settings."""
    if isinstance(job, Job):
        name, settings = "The job", job.model_dump(exclude_unset=True)
    elif isinstance(job, Mapping):
        name, settings = "The job", dict(job)
    else:
        name, settings = os.fspath(job), _read(_find(os.fspath(job)))
    return name, _overridden(settings, overrides)


def _checked(name: str, settings: Mapping[str, Any]) -> Job:
    spec = validated(Job, _with_defaults(settings), (), name)
    TASKS.check_name(spec.task.name)
    STRATEGIES.check_name(spec.search.strategy, MUTUAL)
    # A manifest names these files to later commands, which may run in any folder.
    named = {key: attrgetter(key)(spec) or "" for key in _CODE_KEYS}
    files = {key: os.path.abspath(own) for key, own in named.items() if ".py:" in own}
    return validated(Job, spec.model_dump(exclude_unset=True), files, name)


def validated(kind: type[S], settings: Mapping[str, Any], overrides: Overrides, name: str) -> S:
    """A spec of any kind, from its settings and overrides. `name` is what errors call it."""
    try:
        return kind.model_validate(_overridden(settings, overrides))
    except ValidationError as error:
        faults = "".join(f"\n  {_explain(kind, fault)}" for fault in error.errors())
        raise UsageError(f"{name} is not valid:{faults}") from None


def _overridden(settings: Mapping[str, Any], overrides: Overrides) -> Mapping[str, Any]:
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse, overrides)
    for key, value in pairs:
        settings = _with(settings, key.split("."), value)
    return settings


def _with_defaults(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Those of the task, and then those of the format, which the task may have chosen."""
    verified = ANY if _text(settings, "task.verifier") else None
    if task := _text(settings, TASKS.key) or verified:
        settings = _under(settings, TASKS.find(task).create().defaults)
    if format := _text(settings, FORMATS.key):
        settings = _under(settings, FORMATS.find(format).create().defaults)
    return settings


def _text(settings: Mapping[str, Any], dotted: str) -> str | None:
    section, key = dotted.split(".")
    value = own.get(key) if isinstance(own := settings.get(section), Mapping) else None
    return value if isinstance(value, str) else None


def _under(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> Mapping[str, Any]:
    """A section that is not keys and values is left for validation to refuse."""
    for dotted, value in defaults.items():
        section, key = dotted.split(".")
        if isinstance(own := settings.get(section, {}), Mapping):
            settings = {**settings, section: {key: value, **own}}
    return settings


def _find(name: str) -> Path:
    presets = {path.stem: path for path in _PRESETS.glob("*.yaml")}
    if Path(name).is_file() or (name not in presets and Path(name).exists()):
        return Path(name)
    if name in presets:
        return presets[name]
    raise UsageError(
        f"There is no job file {name}. Name a YAML file or a preset: {', '.join(sorted(presets))}."
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise UsageError(f"{path} is over 1 MiB, so it is not a job file.")
        settings = yaml.load(content, _Loader)
    except OSError as error:
        raise UsageError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        cause = str(error).replace('in "<byte string>", ', "")
        raise UsageError(f"{path} is not valid YAML: {cause}") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must hold keys and values, such as `round: 1`.")

    def anchored(value: Any, packaged: Collection[str]) -> Any:
        if isinstance(value, list):
            return [anchored(each, packaged) if isinstance(each, str) else each for each in value]
        is_path = isinstance(value, str) and "://" not in value and value not in packaged
        return str(path.parent / os.path.expanduser(value)) if is_path else value

    def anchor(section: Any, key: str, packaged: Collection[str] = ()) -> None:
        if isinstance(section, dict) and key in section:
            section[key] = anchored(section[key], packaged)

    anchor(settings, "problems")
    for section, key in (dotted.split(".") for dotted in _CODE_KEYS):
        if isinstance(own := settings.get(section), dict) and ".py:" in str(own.get(key)):
            anchor(own, key)
    anchor(settings.get("policy"), "prompt_file", packaged_templates())
    anchor(settings.get("reviewer"), "prompt_file")
    anchor(settings.get("review"), "recipes", packaged_recipes())
    anchor(settings.get("retrieval"), "corpus")
    anchor(settings.get("evaluate"), "recipe", packaged_recipes())
    for key in ProseSpec.model_fields:
        anchor(settings.get("prose"), key, [*packaged_templates("prose"), "tuned"])
    return settings


def _parse(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not equals or not key.strip():
        raise UsageError(f"--set takes key=value, such as search.rollouts=4, not {override!r}.")
    if key.strip() == "run.where" and value.strip() not in ("", "null"):
        return key.strip(), value  # SQL, of which YAML would misread quotes, `: ` and ` #`.
    try:
        return key.strip(), yaml.load(value, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError):
        raise UsageError(f"The value of --set {key} is not valid YAML. Quote it.") from None


def _with(settings: Any, keys: Sequence[str], value: Any) -> Any:
    if not keys:
        return value
    section = dict(settings) if isinstance(settings, Mapping) else {}
    key = int(keys[0]) if keys[0].isdecimal() else keys[0]  # As YAML reads a round's number.
    section[key] = _with(section.get(key), keys[1:], value)
    return section


def _explain(kind: type[BaseModel], fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    match fault["type"]:
        case "extra_forbidden":
            return f"{key}: unknown key. Did you mean {_nearest(kind, key)}?"
        case "missing":
            return f"{key}: this key is required."
        case "value_error":
            return f"{key}: {fault['msg'].removeprefix('Value error, ')}."
        case "model_type":
            return f"{key}: expected keys and values under it."
        case _:
            return f"{key}: {fault['msg']}."


def _nearest(kind: type[BaseModel], key: str) -> str:
    section, _, name = key.rpartition(".")
    sections = {known.rpartition(".")[0] for known in known_keys(kind)}

    def likeness(known: str) -> float:
        """Mostly by the last part, so that a key in the wrong section finds its home.

        If that section exists, its spelling says nothing of the others, and the first one wins.
        """
        other_section, _, other_name = known.rpartition(".")
        near = float(section == other_section)
        if section not in sections:
            near = difflib.SequenceMatcher(None, section, other_section).ratio()
        return 4 * difflib.SequenceMatcher(None, name, other_name).ratio() + near

    return max(known_keys(kind), key=likeness)


def known_keys(spec: type[BaseModel] = Job, prefix: str = "") -> Iterator[str]:
    """Every key of a job file, dotted."""
    for name, field in spec.model_fields.items():
        yield prefix + name
        for kind in get_args(field.annotation) or [field.annotation]:
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from known_keys(kind, f"{prefix}{name}.")
