"""The search tree, as flat data: a list of nodes in the order in which they were sampled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stepmine.schemas.records import Action, Grade, Status, Step, Verdict
from stepmine.search.source import stated_numbers

REWARDS = {Verdict.CORRECT: 1.0, Verdict.WRONG: -1.0, Verdict.NO_ANSWER: -1.0}
"""Verdicts that are missing here give no reward."""

DEAD_END_REWARD = -1.0


@dataclass(slots=True, eq=False)
class Node:
    """A candidate step. The columns of the `nodes` table describe the fields up to `prior`."""

    action: Action
    text: str = ""
    status: Status = Status.OK
    node_id: int = 0
    parent_id: int | None = None
    depth: int = 0
    generated_tokens: int = 0

    stdout: str = ""
    error: str | None = None
    effect: list[str] | None = None
    duplicate_of: int | None = None

    terminal: bool = False
    answer: str | None = None
    printed: str | None = None
    verdict: Verdict | None = None
    printed_verdict: Verdict | None = None
    printed_agrees: bool | None = None

    rollouts_ended: int = 0
    unsteered_ended: int = 0
    visits: int = 0
    reward_sum: float = 0.0
    prior: float | None = None

    children: list["Node"] = field(default_factory=list, repr=False)
    """The candidates that were kept."""
    sampled: int = 0
    """How many candidates were drawn here, kept or not."""
    closed: bool = False
    """Every way on from here ends in an answer that cannot be graded."""
    endpoint: str | None = None
    """What wrote it: a server's address, or the name of a model in the worker."""
    step: Step | None = None
    """What `text` was rendered from. None at the root, and if the text is no step."""
    outputs: tuple[str, ...] = field(default=(), repr=False)
    """The `stdout` of each step up to this one that printed."""
    printed_as: str | None = None
    """The value among those outputs that is the answer."""
    scored: float | None = None
    """The reward that the grader gave its answer, if that was more than a verdict."""
    successes: int = 0
    """Those of its visits that ended in a correct answer."""

    @property
    def code(self) -> str:
        return self.step.code if self.step else ""

    @property
    def mean_reward(self) -> float | None:
        """Terminal-guided Q: `reward_sum / visits`."""
        return self.reward_sum / self.visits if self.visits else None

    @property
    def q(self) -> float | None:
        """What selection goes by: a prior counts as one more visit."""
        if self.prior is None:
            return self.mean_reward
        return (self.prior + self.reward_sum) / (1 + self.visits)

    @property
    def reward(self) -> float | None:
        """What a rollout that ends here earns, or None if its answer could not be graded."""
        if self.verdict is None:
            return DEAD_END_REWARD
        reward = REWARDS.get(self.verdict)
        return reward if reward is None or self.scored is None else self.scored

    @property
    def has_only_failed(self) -> bool:
        return self.visits > 0 and not self.successes

    @property
    def has_never_failed(self) -> bool:
        return self.visits == self.successes > 0

    @property
    def owes_output(self) -> bool:
        """Whether its task wants code to print the answer. That is known once it is graded."""
        return self.printed_verdict is not None

    @property
    def disputed(self) -> bool:
        """Of the boxed answer and the printed output, one is correct and the other wrong.

        A correct answer that is among the values printed is not disputed.
        """
        verdicts = {self.verdict, self.printed_verdict}
        return verdicts == {Verdict.CORRECT, Verdict.WRONG} and not self.printed_agrees

    def note(self, grade: Grade) -> None:
        """Store a grade. It earns no reward until a rollout ends here."""
        self.verdict, self.printed_verdict = grade.verdict, grade.printed_verdict
        self.printed_agrees, self.printed_as = grade.printed_agrees, grade.printed_as
        self.scored = grade.reward


class Tree:
    def __init__(self, question: str = "", passages: Sequence[str] = ()) -> None:
        self.question, self.passages = question, passages
        self.prompt_tokens = 0
        self.givens = stated_numbers(" ".join([question, *passages]))
        """The numbers that the question and its passages state."""
        self.root = Node(Action.ROOT)
        self.nodes = [self.root]

    def add(self, parent: Node, node: Node) -> Node:
        """Store a candidate. It becomes a child, open to selection, only if its status is OK."""
        node.node_id = len(self.nodes)
        node.parent_id = parent.node_id
        node.depth = parent.depth + 1
        node.outputs = (*parent.outputs, node.stdout) if node.stdout else parent.outputs
        self.nodes.append(node)
        parent.sampled += 1
        if node.status is Status.OK:
            parent.children.append(node)
        return node

    def twins(self, node: Node) -> list[Node]:
        """The duplicates that a node stands for."""
        return [other for other in self.nodes if other.duplicate_of == node.node_id]

    def reinstate(self, duplicate: Node) -> None:
        """Make a duplicate a child in its own right."""
        assert duplicate.parent_id is not None
        duplicate.status, duplicate.duplicate_of = Status.OK, None
        self.nodes[duplicate.parent_id].children.append(duplicate)

    def lineage(self, node: Node) -> Iterator[Node]:
        """The node, then each of its ancestors up to the root."""
        yield node
        while node.parent_id is not None:
            node = self.nodes[node.parent_id]
            yield node

    def path(self, node: Node) -> list[Node]:
        """The steps that lead to a node, ending with it. The root is not a step."""
        return list(self.lineage(node))[-2::-1]

    def text(self, node: Node) -> str:
        return "".join(step.text for step in self.path(node))

    def end_rollout(self, leaf: Node, grade: Grade | None) -> None:
        """Store a verifier's grade on the leaf, and back up its reward. A dead end has no grade."""
        if grade:
            leaf.note(grade)
        self.backpropagate(leaf, leaf.reward)

    def backpropagate(self, leaf: Node, reward: float | None) -> None:
        """End a rollout at `leaf`. With no reward nothing is counted, and the leaf is closed."""
        leaf.rollouts_ended += 1
        for node in self.lineage(leaf):
            if reward is None:
                node.closed = all(child.closed for child in node.children)
            else:
                node.visits += 1
                node.successes += leaf.verdict == Verdict.CORRECT
                node.reward_sum += reward
                node.closed = False

    def ends(self) -> list[Node]:
        """Where each rollout ended, in node order."""
        return [node for node in self.nodes for _ in range(node.rollouts_ended)]

    def forget_rewards(self) -> list[Node]:
        """Take back every rollout, and list where each one ended."""
        ends = self.ends()
        for node in self.nodes:
            node.rollouts_ended, node.visits, node.reward_sum, node.closed = 0, 0, 0.0, False
            node.successes = 0
        return ends

    @property
    def generated_tokens(self) -> int:
        return sum(node.generated_tokens for node in self.nodes)

    @property
    def rollouts(self) -> int:
        return sum(node.rollouts_ended for node in self.nodes)

    def leaves(self, verdict: Verdict | None = None) -> list[Node]:
        """The answers that a rollout reached: all, or those with one verdict."""
        return [
            node
            for node in self.nodes
            if node.terminal and node.rollouts_ended and verdict in (None, node.verdict)
        ]
