// Steps, paths and pairs in words and code.

function code(text) {
  const lines = text.split(/^([ \t]*#.*)$/m);
  return h(
    "pre.code",
    lines.map((part, index) => (index % 2 ? h("span.comment", part) : part)),
  );
}

const badge = (colour, text) => h(`span.badge.${colour}`, text);

const notice = (...children) => h("div.notice", { role: "note" }, children);

function review({ reviewer, score, reason }) {
  const [colour, verdict] = score >= 0.5 ? ["good", "right"] : ["bad", "wrong"];
  const shown = score === 0 || score === 1 ? "" : ` (${score.toFixed(2)})`;
  return h(
    "div.review",
    badge(colour, verdict + shown),
    ` by ${reviewer}`,
    reason && h("p", reason),
  );
}

function step(node) {
  const facts = [
    [...node.blamedBy].map((source) => badge("bad", `first error, by ${source}`)),
    node.status !== "ok" && badge(node.status === "duplicate" ? "idle" : "bad", node.status),
    node.duplicate_of !== undefined && h("span", `#${node.duplicate_of} stands for it`),
    node.verdict && badge(VERDICTS[node.verdict]?.[0] ?? "idle", node.verdict),
    node.prior !== undefined && h("span", `prior ${signed(node.prior)}`),
    node.status === "ok" && h("span", counted(node.visits, "visit")),
    node.visits > 0 && badge(tone(node.q), `Q ${signed(node.q)}`),
  ];
  const number = node.path.filter((each) => each.action !== "think").length;
  const title = { answer: "Answer", think: "Thinking" }[node.action] ?? `Step ${number}`;
  return h(
    `li.step.${tone(node.q)}`,
    h("div.facts", h("b", title, h("small", ` #${node.id}`)), facts),
    node.thinking && h("details", h("summary", "Thinking"), h("div.words", typeset(node.thinking))),
    node.reasoning && h("div.words", typeset(node.reasoning)),
    node.code && code(node.code),
    (node.stdout || (node.status === "ok" && ["run", "cell"].includes(node.action))) &&
      h("pre.output", h("small", "output"), node.stdout),
    node.status !== "ok" && node.error && h("pre.output", h("small", "error"), node.error),
    node.reviews?.map(review),
  );
}

const steps = (nodes) => h("ol.steps", nodes.map(step));

/** Whether the export that reads this row's run by default, or else by name, drops it. */
const isDropped = (row) =>
  Boolean(row.drop_reason === "other_run" ? row.drop_reason_alone : row.drop_reason);

function ruling(run, recipe, { drop_reason: pooled, drop_reason_alone: alone }) {
  const does = (reason) => {
    if (!reason) return "keeps it.";
    const meanings = data.meanings[recipe];
    const meaning =
      meanings[reason] ?? meanings[Object.keys(meanings).find((start) => reason.startsWith(start))];
    return `drops it as ${reason}. ${meaning?.replaceAll("`", "") ?? ""}`.trim();
  };
  const byName = `With --run ${run.run}, the ${recipe} export ${does(alone)}`;
  if (pooled === "other_run") return byName;
  return `The default ${recipe} export ${does(pooled)}${pooled && !alone ? ` ${byName}` : ""}`;
}

/** Q is the mean reward of visits. Several visits may end at one answer, or at none. */
function leadsTo(node) {
  const answers = `${number(node.correct_leaves)} correct and ${counted(node.wrong_leaves, "wrong solution")}`;
  return `Q ${signed(node.q)}, the mean reward of ${counted(node.visits, "visit")}, which found ${answers}`;
}

function describeNode(run, node) {
  if (node.status !== "ok") return `This candidate was dropped. ${STATUSES[node.status] ?? ""}`;
  if (node.trajectory) {
    const { mean_q, flags } = node.trajectory;
    const flagged = flags.length ? ` Flagged ${flags.join(", ")}.` : "";
    return `A trajectory of mean Q ${signed(mean_q)}.${flagged} ${ruling(run, "sft", node.trajectory)}`;
  }
  if (node.parent && !node.taken) return "No rollout went through this step.";
  const fates = Map.groupBy(node.children, (child) =>
    child.status === "ok" ? "kept" : child.status,
  );
  const tally = [...fates].map(([fate, members]) => `${members.length} ${fate}`).join(", ");
  return `It has ${leadsTo(node)}. Candidates after it: ${tally || "none"}.`;
}

function nodeDetail(run, node) {
  const title = node.parent ? `The path to #${node.id}` : "The question";
  return [h("h3", title), h("p.why", describeNode(run, node)), steps(node.path)];
}

function whyPaired(pair, chosen, rejected) {
  if (pair.kind === "final") {
    const [high, low] = [signed(pair.chosen_q), signed(pair.rejected_q)];
    return (
      `Chosen is one of the two best correct trajectories, with mean Q ${high}. ` +
      `Rejected is one of the two worst wrong ones, with ${low}.`
    );
  }
  return (
    `Both continue the same steps. Chosen has ${leadsTo(chosen)}. ` +
    `Rejected has ${leadsTo(rejected)}.`
  );
}

function pairDetail(run, pair, chosen, rejected) {
  const shared = chosen.path.filter((node) => rejected.path.includes(node));
  const side = (title, node) => h("div", h("h4", title), steps(node.path.slice(shared.length)));
  return [
    h("h3", `Why #${chosen.id} was chosen over #${rejected.id}`),
    h("p.why", whyPaired(pair, chosen, rejected), " ", h("b", ruling(run, "ppm", pair))),
    h("div.sides", side("Chosen", chosen), side("Rejected", rejected)),
    shared.length > 0 && [h("h4", "The steps before both"), steps(shared)],
  ];
}
