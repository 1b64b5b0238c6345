"""A recorded tree grown again by our own rules, with the recording standing in for the policy.

Only what the model wrote is taken over. Each step is parsed, run and graded as in a search.
"""

from collections import Counter, defaultdict, deque

from stepmine.formats.rstar import Rstar, as_completion
from stepmine.pipelines.tools import Tools
from stepmine.runs.rstar.recorded import Recorded
from stepmine.schemas.job import Job
from stepmine.schemas.protocols import Sandbox, Task
from stepmine.schemas.records import USABLE, Action, Completion, Problem, SampleRequest, Verdict
from stepmine.search.generator import SOLVE, Generator
from stepmine.search.tree import Node, Tree
from stepmine.search.verifier import GoldVerifier


class _Playback:
    """A policy that returns what it was last handed."""

    def __init__(self) -> None:
        self.completions: list[Completion] = []

    async def sample(self, request: SampleRequest) -> list[Completion]:
        return self.completions


async def replay(
    problem: Problem, root: Recorded, job: Job, sandbox: Sandbox, task: Task
) -> tuple[Tree, Counter[str]]:
    """The tree, and counts of how it differs from the recording, named as in `RstarImport`.

    rStar backs up each answer as it is sampled, so each ends one rollout here. Siblings with the
    same text become one node, which takes over the continuations of them all.
    """
    tree, playback, changes = Tree(problem.question), _Playback(), Counter[str]()
    generators = {"policy": Generator(playback, job.policy, {SOLVE: Rstar.tuned_prompt}, Rstar())}
    expander = Tools(Rstar(), task, generators, sandbox).expander(tree, job.search, seed=0)
    verifier = GoldVerifier(task, problem.answers)
    queue = deque([(tree.root, [root])])
    while queue:
        node, originals = queue.popleft()
        recorded = [child for original in originals for child in original.children]
        if node.terminal or node.depth >= job.search.max_depth:
            changes["steps_cut_off"] += sum(each.descendants() for each in originals)
        elif recorded:
            playback.completions = [
                as_completion(each.text, is_first=node is tree.root) for each in recorded
            ]
            kept = defaultdict(list)
            for child, original in zip(
                await expander.sample(node, len(recorded)), recorded, strict=True
            ):
                changes.update(_step_changes(child, original))
                if child.status in USABLE:
                    kept[tree.nodes[child.duplicate_of or child.node_id]].append(original)
            queue += kept.items()

        if node.terminal:
            for original in originals:
                tree.end_rollout(node, await verifier(node))
                changes["false_accepts"] += (
                    bool(original.accepted) and node.verdict is Verdict.WRONG
                )
                changes["false_rejects"] += (
                    original.accepted is False and node.verdict is Verdict.CORRECT
                )
        elif not node.children and (recorded or any(each.at_depth_limit for each in originals)):
            tree.end_rollout(node, await verifier(node))
    return tree, changes


def _step_changes(node: Node, original: Recorded) -> dict[str, int]:
    if node.status not in USABLE:
        return {"steps": 1, "steps_dropped": 1, "steps_cut_off": original.descendants()}
    output = node.step and node.step.output
    is_changed = output is not None and output != Rstar().read(Action.RUN, original.text).output
    return {"steps": 1, "outputs_changed": is_changed}
