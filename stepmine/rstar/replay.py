"""A recorded tree grown again by our own rules, with the recording standing in for the policy.

Only what the model wrote is taken over. Each step is parsed, run and graded as in a search.
"""

from collections import Counter, defaultdict, deque

from stepmine.prompts.templates import TUNED
from stepmine.rstar.recorded import Recorded
from stepmine.schemas.job import Job
from stepmine.schemas.protocols import Sandbox
from stepmine.schemas.records import Action, Completion, SampleRequest, Status, Verdict
from stepmine.search.code_steps import CodeSteps
from stepmine.search.judge import Reward
from stepmine.search.tree import Node, Tree


class _Playback:
    """A policy that returns what it was last handed."""

    def __init__(self) -> None:
        self.completions: list[Completion] = []

    async def sample(self, request: SampleRequest) -> list[Completion]:
        return self.completions


async def replay(
    question: str, root: Recorded, job: Job, sandbox: Sandbox, reward: Reward
) -> tuple[Tree, Counter[str]]:
    """The tree, and counts of how it differs from the recording, named as in `RstarImport`.

    rStar backs up each answer as it is sampled, so each ends one rollout here. Siblings with the
    same text become one node, which takes over the continuations of them all.
    """
    tree, playback, changes = Tree(question), _Playback(), Counter[str]()
    steps = CodeSteps(
        tree, "", seed=0, job=job, template=TUNED, policy=playback, sandbox=sandbox, merge=False
    )
    queue = deque([(tree.root, [root])])
    while queue:
        node, originals = queue.popleft()
        recorded = [child for original in originals for child in original.children]
        if node.terminal or node.depth >= job.search.max_depth:
            changes["steps_cut_off"] += sum(each.descendants() for each in originals)
        elif recorded:
            playback.completions = [
                each.completion(is_first=node is tree.root) for each in recorded
            ]
            kept = defaultdict(list)
            for child, original in zip(
                await steps.sample(node, len(recorded)), recorded, strict=True
            ):
                changes.update(_step_changes(child, original))
                if child.status in (Status.OK, Status.DUPLICATE):
                    kept[tree.nodes[child.duplicate_of or child.node_id]].append(original)
            queue += kept.items()

        if node.terminal:
            for original in originals:
                tree.backpropagate(node, await reward(node))
                changes["false_accepts"] += (
                    bool(original.accepted) and node.verdict is Verdict.WRONG
                )
                changes["false_rejects"] += (
                    original.accepted is False and node.verdict is Verdict.CORRECT
                )
        elif not node.children and (recorded or any(each.at_depth_limit for each in originals)):
            tree.backpropagate(node, await reward(node))
    return tree, changes


def _step_changes(node: Node, original: Recorded) -> dict[str, int]:
    if node.status not in (Status.OK, Status.DUPLICATE):
        return {"steps": 1, "steps_dropped": 1, "steps_cut_off": original.descendants()}
    is_changed = node.action is Action.RUN and Recorded(node.text).output != original.output
    return {"steps": 1, "outputs_changed": is_changed}
