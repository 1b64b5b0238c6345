// Steps, paths and pairs in words and code.

function code(text) {
  const lines = text.split(/^([ \t]*#.*)$/m);
  return h(
    "pre.code",
    lines.map((part, index) => (index % 2 ? h("span.comment", part) : part)),
  );
}

const badge = (colour, text) => h(`span.badge.${colour}`, text);

function step(node) {
  const output = node.stdout;
  const facts = [
    node.status !== "ok" && badge(node.status === "duplicate" ? "idle" : "bad", node.status),
    node.duplicate_of !== undefined && h("span", `#${node.duplicate_of} stands for it`),
    node.verdict && badge(VERDICTS[node.verdict]?.[0] ?? "idle", node.verdict),
    node.prior !== undefined && h("span", `prior ${signed(node.prior)}`),
    node.status === "ok" && h("span", counted(node.visits, "visit")),
    node.visits > 0 && badge(tone(node.q), `Q ${signed(node.q)}`),
  ];
  return h(
    `li.step.${tone(node.q)}`,
    h(
      "div.facts",
      h(
        "b",
        node.action === "answer" ? "Answer" : `Step ${node.path.length}`,
        h("small", ` #${node.id}`),
      ),
      facts,
    ),
    node.thinking && h("details", h("summary", "Thinking"), h("pre.output", node.thinking)),
    node.text && code(node.text.trimEnd()),
    (output || ["run", "cell"].includes(node.action)) &&
      h("pre.output", h("small", "output"), output.trimEnd()),
    node.status !== "ok" && node.error && h("pre.output", h("small", "error"), node.error),
  );
}

const steps = (nodes) => h("ol.steps", nodes.map(step));

function ruling(round, recipe, reason) {
  if (!reason) return `The ${recipe} recipe keeps it.`;
  const meaning = round.funnels[recipe].drops.find((drop) => drop.reason === reason)?.meaning;
  return `The ${recipe} recipe drops it as ${reason}. ${meaning?.replaceAll("`", "") ?? ""}`;
}

const leadsTo = (node) =>
  `${number(node.correct_leaves)} correct and ${counted(node.wrong_leaves, "wrong answer")}`;

function describeNode(round, node) {
  if (node.status !== "ok") return `This candidate was dropped. ${STATUSES[node.status] ?? ""}`;
  if (node.trajectory) {
    const { mean_q, flags, drop_reason } = node.trajectory;
    const flagged = flags.length ? ` Flagged ${flags.join(", ")}.` : "";
    return `A trajectory of mean Q ${signed(mean_q)}.${flagged} ${ruling(round, "sft", drop_reason)}`;
  }
  if (node.parent && !node.taken) return "No rollout went through this step.";
  const fates = Map.groupBy(node.children, (child) =>
    child.status === "ok" ? "kept" : child.status,
  );
  const tally = [...fates].map(([fate, members]) => `${members.length} ${fate}`).join(", ");
  return `It led to ${leadsTo(node)}. Candidates after it: ${tally || "none"}.`;
}

function nodeDetail(round, node) {
  const title = node.parent ? `The path to #${node.id}` : "The question";
  return [h("h3", title), h("p.why", describeNode(round, node)), steps(node.path)];
}

function whyPaired(pair, chosen, rejected) {
  const [high, low] = [signed(pair.chosen_q), signed(pair.rejected_q)];
  if (pair.kind === "final") {
    return (
      `Chosen is one of the two best correct trajectories, with mean Q ${high}. ` +
      `Rejected is one of the two worst wrong ones, with ${low}.`
    );
  }
  return (
    `Both continue the same steps. Chosen is one of the two best that reached a correct answer: ` +
    `Q ${high}, from ${leadsTo(chosen)}. Rejected is one of the two worst that reached a wrong ` +
    `one: Q ${low}, from ${leadsTo(rejected)}.`
  );
}

function pairDetail(round, pair, chosen, rejected) {
  const shared = chosen.path.filter((node) => rejected.path.includes(node));
  const side = (title, node) => h("div", h("h4", title), steps(node.path.slice(shared.length)));
  return [
    h("h3", `Why #${chosen.id} was chosen over #${rejected.id}`),
    h(
      "p.why",
      whyPaired(pair, chosen, rejected),
      " ",
      h("b", ruling(round, "ppm", pair.drop_reason)),
    ),
    h("div.sides", side("Chosen", chosen), side("Rejected", rejected)),
    shared.length > 0 && [h("h4", "The steps before both"), steps(shared)],
  ];
}
