"""The Arrow schemas of what a run writes.

`round` is in no file: it is the partition, `round=N`, which hive-aware readers turn into a column.
"""

import pyarrow as pa

from stepmine.schemas.columns import column, table
from stepmine.schemas.first_error_tables import BISECTIONS
from stepmine.schemas.keys import LEAF, PROBLEM, RUN, TREE
from stepmine.schemas.review_tables import OPINIONS
from stepmine.schemas.solution_tables import RECORDINGS

_KEY = (RUN, PROBLEM)
_TEXTS = pa.list_(pa.string())

OUTCOMES = table(
    "One row per run and problem.",
    *_KEY,
    column("status", pa.string(), "`done`; or `failed`, which a later run retries."),
    column("error", pa.string(), "Why it failed: a tool broke, or nothing usable was written."),
    column(
        "difficulty", pa.string(), "`easy`: only correct answers; `medium`: both; `hard`: none."
    ),
    column("rollouts", pa.int32(), "Rollouts made, extra ones included."),
    column("correct_leaves", pa.int32(), "Trajectories with the verdict `correct`."),
    column("wrong_leaves", pa.int32(), "Trajectories with the verdict `wrong`."),
    column("pass_rate", pa.float64(), "Share of the unsteered rollouts that were correct."),
    column("pass_samples", pa.int32(), "How many rollouts `pass_rate` rests on."),
    column("prompt_tokens", pa.int64(), "Prompt tokens sent, cached or not."),
    column("generated_tokens", pa.int64(), "Tokens that the policy wrote. Null if a tool broke."),
    column("graded_against", _TEXTS, "The golds that the verdicts rest on; none for a consensus."),
)

NODES = table(
    "One row per candidate step, dropped ones too, and one for each root.",
    *_KEY,
    TREE,
    column("node_id", pa.int32(), "Its place in the order of sampling; the root is 0."),
    column("parent_id", pa.int32(), "The step before it. Null at the root."),
    column("depth", pa.int32(), "Steps from the root."),
    column(
        "action",
        pa.string(),
        "`root`, or the kind of step, such as `run`, `answer`, `think`, `text` or `cell`.",
    ),
    column("text", pa.string(), "The step with its markers; a `run` step includes the output."),
    column("status", pa.string(), "`ok`, or why it was dropped."),
    column("duplicate_of", pa.int32(), "For a `duplicate`, the sibling that stands for it."),
    column("stdout", pa.string(), "What this step alone printed."),
    column("error", pa.string(), "Why it was dropped, or the exception that a cell raised."),
    column("effect", _TEXTS, "Digests of the values it bound and of its output. Null if unknown."),
    column("generated_tokens", pa.int32(), "Tokens spent on it, and on unused samples after it."),
    column("visits", pa.int32(), "Rewarded rollouts that passed through it."),
    column("reward_sum", pa.float64(), "The sum of their rewards, each from -1 to +1."),
    column("prior", pa.float64(), "The reward model's score. Null without one."),
    column("q", pa.float64(), "Mean reward, a prior counting as one visit. Null with neither."),
    column("correct_leaves", pa.int32(), "`correct` trajectories through it."),
    column("wrong_leaves", pa.int32(), "`wrong` trajectories through it."),
    column("rollouts_ended", pa.int32(), "Rollouts that ended here, at an answer or a dead end."),
    column("unsteered_ended", pa.int32(), "Those of them that no earlier result had steered."),
    column("terminal", pa.bool_(), "Whether a solution ends here."),
    column("answer", pa.string(), "The answer given, if a solution ends here."),
    column("printed", pa.string(), "The code's result: the block's last step that printed."),
    column("verdict", pa.string(), "The verdict on `answer`, once a rollout has ended here."),
    column("printed_verdict", pa.string(), "The verdict on `printed`, likewise."),
    column("printed_agrees", pa.bool_(), "Whether `answer` is among the values printed."),
)

TRAJECTORIES = table(
    "One row per path on which a rollout reached an answer.",
    *_KEY,
    TREE,
    LEAF,
    column("node_ids", pa.list_(pa.int32()), "The node of each step."),
    column("text", pa.string(), "The whole solution: its steps, joined."),
    column("steps", _TEXTS, "The text of each step."),
    column("q_values", pa.list_(pa.float64()), "Each step's `reward_sum / visits`, or null."),
    column("mean_q", pa.float64(), "The mean of `q_values`."),
    column("answer", pa.string(), "The answer given."),
    column("verdict", pa.string(), "How `answer` compares with the gold."),
    column("printed", pa.string(), "What the code printed as its result."),
    column("printed_verdict", pa.string(), "How `printed` compares with the gold."),
    column("flags", _TEXTS, "Signs of poor quality, such as `disputed`."),
    column("label_source", pa.string(), "What the verdict rests on: `gold` or `consensus`."),
)

PAIRS = table(
    "One row per preference pair. `prefix` followed by either side is a solution so far.",
    *_KEY,
    TREE,
    column("kind", pa.string(), "`step`: two sibling steps; `final`: two whole trajectories."),
    column("prefix", pa.string(), "The steps before both sides. Empty for a `final` pair."),
    column("chosen", pa.string(), "The better side."),
    column("rejected", pa.string(), "The worse side."),
    column("chosen_q", pa.float64(), "The step's `reward_sum / visits`, or the mean Q."),
    column("rejected_q", pa.float64(), "Likewise."),
    column("chosen_id", pa.int32(), "The step's node, or the trajectory's leaf."),
    column("rejected_id", pa.int32(), "Likewise."),
    column("chosen_correct_leaves", pa.int32(), "`correct` trajectories through the chosen node."),
    column("chosen_wrong_leaves", pa.int32(), "`wrong` trajectories through it."),
    column("rejected_correct_leaves", pa.int32(), "The same for the rejected node."),
    column("rejected_wrong_leaves", pa.int32(), "The same for the rejected node."),
    column(
        "contrast", pa.string(), "`substance`, `thinking`, or why the sides may be equally good."
    ),
)

_SELECTOR = column("selector", pa.string(), "The rule that chooses, such as `vote` or `best:min`.")
_N = column("n", pa.int32(), "The budget: samples, beam width, trajectories or rollouts.")
_AGREED = column("agreed", pa.bool_(), "Whether the discriminator agreed. Null if not asked.")

BALLOTS = table(
    "One row per trajectory of a run that chose its own answers: what the choice went by.",
    *_KEY,
    TREE,
    LEAF,
    column("votes", pa.int32(), "How many of the solutions chosen from are this one."),
    column("answer_group", pa.int32(), "Shared by equal answers in a tree. Null with no answer."),
    column("confidence", pa.float64(), "Its answer's share of all the tree's votes."),
    column("step_scores", pa.list_(pa.float64()), "The reward model's scores, from 0 to 1."),
    column("score", pa.float64(), "Their aggregate; in mutual reasoning, reward times confidence."),
    _AGREED,
)

CHOICES = table(
    "One row per tree and selector: the answer that was chosen without the gold.",
    *_KEY,
    TREE,
    _SELECTOR,
    _N,
    column("leaf_id", pa.int32(), "The trajectory. Null if none gave an answer."),
    column("answer", pa.string(), "Its answer."),
    column("confidence", pa.float64(), "That answer's share of all the tree's votes."),
    _AGREED,
    column("verdict", pa.string(), "How `answer` compares with the gold. Null without one."),
)

CURVES = table(
    "One row per tree, selector and budget: what a run of that size would get on the problem.",
    *_KEY,
    TREE,
    _SELECTOR,
    _N,
    column("accuracy", pa.float64(), "The chance of a correct choice; for `pass`, of any correct."),
    column("generated_tokens", pa.float64(), "The tokens that it would take, on average."),
)

RETRIEVALS = table(
    "One row per decision on whether to retrieve. The search had all of a problem's passages.",
    *_KEY,
    column("hop", pa.int32(), "How many retrievals came before it."),
    column("draft", pa.string(), "The solution that the prober read. Null if it was not asked."),
    column("confidence", pa.float64(), "The prober's chance that the draft is correct."),
    column("gain", pa.float64(), "What it expects passages to add to that chance."),
    column("retrieved", pa.bool_(), "The decision."),
    column("query", pa.string(), "What was searched for."),
    column("passage_ids", _TEXTS, "A hash of each text found; for a trajectory, its `problem_id`."),
    column("passages", _TEXTS, "The texts, best first."),
    column("scores", pa.list_(pa.float64()), "Their BM25 scores."),
    column("generated_tokens", pa.int32(), "Tokens spent on the draft, unless it became the tree."),
)

STATES = table(
    "One row per draft of `stepmine draft`. Tree 0 was written without passages, and 1 with them.",
    *_KEY,
    TREE,
    column("layers", pa.list_(pa.int32()), "The policy's layers, counted from 1."),
    column(
        "states", pa.list_(pa.float32()), "Each layer's mean over the draft, one after another."
    ),
)

TREE_TABLES = {"outcomes": OUTCOMES, "nodes": NODES, "trajectories": TRAJECTORIES, "pairs": PAIRS}
"""What every run writes."""
NOTE_TABLES = {"recordings": RECORDINGS, "bisections": BISECTIONS, "opinions": OPINIONS}
"""What a file or a model said of stored trees. A regrade leaves these rows as they are."""
RESULT_TABLES = TREE_TABLES | {
    "ballots": BALLOTS,
    "choices": CHOICES,
    "curves": CURVES,
    "retrievals": RETRIEVALS,
    "states": STATES,
    **NOTE_TABLES,
}
SOURCE_TABLES = ("outcomes", "nodes", "retrievals", "states", *NOTE_TABLES)
"""The other tables can be made again from these, with no model."""
