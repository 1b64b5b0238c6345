"""`label`: find the first error of each wrong solution in a run, by completions of its prefixes."""

from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import ClassVar

from stepmine.curation.backlog import Scope
from stepmine.curation.catalog import open_catalog
from stepmine.curation.views import named_errors
from stepmine.formats import FORMATS, LINES
from stepmine.labeling.completer import Completer
from stepmine.labeling.first_errors import FirstErrors, share_tokens
from stepmine.pipelines.run_kind import SAMPLED
from stepmine.pipelines.tools import Tools, Toolset
from stepmine.runs.models import generator_setup
from stepmine.runs.notes import (
    Source,
    earlier_notes,
    note_rows,
    notes_plan,
    notes_run,
    stored_trees,
)
from stepmine.runs.plan import RunPlan, used_settings
from stepmine.schemas.errors import UsageError
from stepmine.schemas.job import Job
from stepmine.schemas.records import Problem, Rows
from stepmine.search.seeds import derive_seed
from stepmine.search.tree import Node
from stepmine.store.workspace import Workspace
from stepmine.tasks.registry import job_task

_OUTDATED = """
SELECT DISTINCT problem_id
FROM (FROM trajectories WHERE run = $source)
SEMI JOIN (FROM outcomes WHERE run = $run AND status = 'done') USING (problem_id)
ANTI JOIN (
    FROM internal.current_bisections WHERE run = $run AND (settings = $label OR verdict = 'correct')
) USING (problem_id, tree, leaf_id)
"""


@dataclass(frozen=True)
class Label:
    kind: ClassVar[str] = "label"
    makes_data: ClassVar[bool] = False

    run: str
    job: Job
    source_run: str

    @classmethod
    def plan(cls, workspace: Workspace, job: Job, source: Source, name: str | None) -> RunPlan:
        """A problem is done again if it has a new trajectory, verdict, gold or `label` key."""
        if not job.policy.temperature:
            raise UsageError(
                "At policy.temperature 0 all completions of a prefix are the same, so they are no "
                "evidence. Set it above 0, such as to 0.7."
            )
        format = FORMATS.find(job.policy.format)
        completer = generator_setup(workspace, job, job.policy, format, job.policy.format == LINES)
        toolset = Toolset(
            format=format,
            task=job_task(job),
            generators={"policy": replace(completer, given_prefixes=True)},
            sandbox=job.sandbox if format.create().runs_code else None,
        )
        keys = ["label", "search.max_depth", "search.answer", *["sandbox"] * bool(toolset.sandbox)]
        settings = used_settings(job, keys, reward=None)
        run = notes_run(cls.kind, source, settings, toolset, name)
        problems = source.problems(workspace)
        named = {"run": run, "source": source.run, "label": job.label.model_dump_json()}
        with closing(open_catalog(workspace, source.round)) as connection, named_errors():
            rows = connection.sql(_OUTDATED, params=named).fetchall()
        scope = Scope(named=problems, again=frozenset(key for (key,) in rows))
        return notes_plan(cls(run, job, source.run), job, source, toolset, settings, scope)

    async def process(self, problem: Problem, tools: Tools) -> Rows:
        trees, stored = await stored_trees(problem, tools)
        golds = sorted(problem.answers)
        before = (await earlier_notes(problem, tools)).get("bisections", [])
        kept = [row for row in before if row["graded_against"] == golds]
        errors = FirstErrors(trees, stored["trajectories"], kept)
        tree, spec = errors.tree, self.job.search
        # Completions of an earlier call must not be drawn again, and count twice.
        drawn_before = round(sum(row["completions"] for row in kept))
        seed = derive_seed(self.job.seed, self.kind, problem.problem_id, drawn_before)
        room = spec.max_depth + max(node.depth for node in tree.nodes)
        expander = tools.expander(tree, spec.model_copy(update={"max_depth": room}), seed)
        completer = Completer(expander, tools.task.for_problem(problem), golds)
        notes = await errors.find(completer, self.job.label)

        spent = {"generated_tokens": tree.generated_tokens, "prompt_tokens": tree.prompt_tokens}
        totals = {name: spent[name] + sum(row[name] for row in before) for name in spent}
        share_tokens(notes, totals)
        basis = {"graded_against": golds, "settings": self.job.label.model_dump_json()}
        notes = [note | basis for note in notes]
        rows = note_rows(self.run, self.source_run, problem, "bisections", notes, **totals)
        names = [each.name for each in fields(Node)]
        sampled = [{name: getattr(n, name) for name in names} | {"tree": 0} for n in tree.nodes]
        return rows | {SAMPLED: sampled}
