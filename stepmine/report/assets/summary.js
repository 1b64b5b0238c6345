// A round's figures.

const STATUSES = {
  duplicate: "A sibling stands for it.",
  exception: "It raised an exception.",
  syntax_error: "It is not valid Python.",
  timeout: "It ran past the time limit.",
  memory: "It ran past the memory limit.",
  too_much_output: "It printed past the limit.",
  killed: "The sandbox ended it.",
  truncated: "It was cut at the token limit.",
  malformed: "It broke the step format.",
};
const VERDICTS = {
  correct: ["good", ""],
  wrong: ["bad", "Shown to differ from the gold."],
  no_answer: ["bad", "Nothing was boxed."],
  undecided: ["idle", "The grader could not tell. No reward."],
  timeout: ["idle", "The grader ran out of time. No reward."],
  bad_gold: ["idle", "The gold cannot be graded. No reward."],
};
const LEVELS = ["easy", "medium", "hard"];

const isSampled = (round) => round.funnels.problems < round.done;
const about = (round) => (isSampled(round) ? "≈ " : "");
const moved = (round, test) => sum(round.change.filter(test).map((move) => move.problems));
const gained = (round) => moved(round, (move) => move.was === "hard" && move.now !== "hard");
const lost = (round) => moved(round, (move) => move.was !== "hard" && move.now === "hard");

/** The rows that a recipe keeps in the whole round: an estimate if its funnel is of a sample. */
const kept = (round, recipe) =>
  (round.funnels[recipe].kept * round.done) / round.funnels.problems || 0;

/** `last` is the label, value and detail of the last tile. */
function tiles(round, last) {
  const tile = (label, value, detail) =>
    h("div.card", h("dt", label), h("dd", value, h("small", detail)));
  const examples = (recipe) => about(round) + compact(kept(round, recipe));
  const share = ({ kept, candidates }, noun) => `${percent(kept, candidates)} of ${noun}`;
  const figures = h(
    "dl.tiles",
    tile(
      "Solved",
      percent(round.solved, round.done),
      `${number(round.solved)} of ${counted(round.done, "problem")}`,
    ),
    tile("SFT examples", examples("sft"), share(round.funnels.sft, "trajectories")),
    tile("Preference pairs", examples("ppm"), share(round.funnels.ppm, "candidate pairs")),
    tile(...last),
  );
  return [figures, caveats(round)];
}

function caveats(run) {
  const byName = `\`stepmine export --run ${run.run}\``;
  const scope = data.named.includes(run)
    ? `This is a named run, which only ${byName} reads.`
    : data.pooled_runs > 1 &&
      `Examples, pairs and funnels are of this run alone, as in ${byName}. ` +
        "The default export chooses among all rounds and imports, so it may keep fewer of these.";
  const stale =
    `The gold of ${counted(run.stale, "problem")} has changed since grading. The figures here rest ` +
    "on the old one, and no recipe takes those rows. Run `stepmine regrade`.";
  return [run.stale > 0 && notice(prose(stale)), scope && h("p.note.scope", prose(scope))];
}

function roundsCard(rounds, current) {
  const rows = rounds.map((round) =>
    h(
      "tr",
      { "aria-current": round === current && rounds.length > 1 },
      rowName(`Round ${round.round}`),
      h("td.chart", difficultyBar(round)),
      [round.done, round.easy, round.medium, round.hard].map((count) => cell(number(count))),
      cell(percent(round.solved, round.done)),
      cell(percent(round.ever_solved, round.ever_done)),
      cell(round.change.length ? `+${number(gained(round))} / −${number(lost(round))}` : NONE),
    ),
  );
  const counts = [">Searched", ">Easy", ">Medium", ">Hard", ">Solved", ">Solved so far"];
  const used = SEGMENTS.filter(([key]) => rounds.some((round) => round[key]));
  return card(
    "rounds",
    "Coverage and difficulty by round",
    "Solved so far counts a problem that this round or an earlier one solved.",
    table(["", "", ...counts, ">Gained / lost"], rows),
    legend(used.map((segment) => segment.slice(1))),
  );
}

function sourcesCard(round) {
  const rows = round.sources.map((source) =>
    tableRow(
      source.source,
      h("td.chart", difficultyBar(source)),
      cell(`${number(source.done)} of ${number(source.problems)}`),
      cell(percent(source.solved, source.done)),
    ),
  );
  const subtitle = "Each problem set, by difficulty.";
  return card(
    "sources",
    "Coverage by source",
    subtitle,
    table(["", "", ">Searched", ">Solved"], rows),
  );
}

function qCard(round) {
  const steps = sum(round.q);
  const subtitle = `${counted(steps, "visited step")} by the mean reward of their rollouts. Log scale.`;
  return card("q", "Q-values", subtitle, steps > 0 && histogram(round.q));
}

function droppedCard(round) {
  const whole = sum(round.statuses.map((each) => each.steps));
  const exceptions = round.exceptions.map((each) => `${each.exception} ${number(each.steps)}`);
  const rows = round.statuses.map(({ status, steps }) =>
    barRow({
      name: status === "ok" ? "kept" : status,
      meaning: (status === "exception" && exceptions.join(", ")) || STATUSES[status],
      count: steps,
      whole,
      colour: { ok: "good", duplicate: "idle" }[status] ?? "bad",
    }),
  );
  return card(
    "dropped",
    "Dropped steps",
    `What became of ${counted(whole, "candidate step")}.`,
    table([], rows),
  );
}

function verdictsCard(round) {
  const whole = sum(round.verdicts.map((each) => each.trajectories));
  const rows = round.verdicts.map(({ verdict, trajectories }) => {
    const [colour, meaning] = VERDICTS[verdict] ?? ["idle", ""];
    return barRow({ name: verdict, meaning, count: trajectories, whole, colour });
  });
  const subtitle = `The verdicts on ${counted(whole, "trajectory", "trajectories")}.`;
  return card("verdicts", "Answers", subtitle, table([], rows));
}

function funnelCard(round, recipe, title, unit) {
  const { candidates: whole, drops, kept } = round.funnels[recipe];
  let left = whole;
  const rows = [
    barRow({ name: unit, count: whole, whole, colour: "idle" }),
    drops.map(({ reason: name, meaning, rows: count }) => {
      left -= count;
      return barRow({ name, meaning, count, whole, start: left, colour: "bad", sign: "−" });
    }),
    barRow({ name: "kept", count: kept, whole, colour: "good" }),
  ];
  const sample = isSampled(round)
    ? `, in a sample of ${counted(round.funnels.problems, "problem")}`
    : "";
  return card(
    recipe,
    title,
    `What each rule of the ${recipe} recipe drops${sample}.`,
    table([], rows),
  );
}

function costCard(round) {
  const tokens = round.generated_tokens;
  if (!tokens) return card("cost", "Cost", "This round has no token counts.");
  const dropped = sum(round.statuses.filter((s) => s.status !== "ok").map((s) => s.tokens));
  const perRow = (recipe) => about(round) + number(tokens / kept(round, recipe));
  const facts = [
    ["Rollouts", number(round.rollouts)],
    ["Prompt tokens, cached or not", number(round.prompt_tokens)],
    ["Generated tokens", number(tokens)],
    ["per solved problem", number(tokens / round.solved)],
    ["per SFT example", perRow("sft")],
    ["per preference pair", perRow("ppm")],
    ["spent on dropped steps", percent(dropped, tokens)],
    ["spent on unsolved problems", percent(round.unsolved_tokens, tokens)],
  ];
  const rows = facts.map(([name, value], index) =>
    h(index > 2 ? "tr.detail" : "tr", rowName(name), cell(value)),
  );
  return card("cost", "Cost", "Generated tokens are what takes the GPU's time.", table([], rows));
}

function changeCard(round) {
  const title = `Change from round ${round.before}`;
  const whole = moved(round, () => true);
  if (!whole) return card("change", title, "No problem was searched in both rounds.");
  const rows = LEVELS.map((was, from) =>
    tableRow(
      `was ${was}`,
      LEVELS.map((now, to) => {
        const count = moved(round, (move) => move.was === was && move.now === now);
        const colour = !count || to === from ? "idle" : to < from ? "good" : "bad";
        return h(`td.number.heat.${colour}`, number(count));
      }),
    ),
  );
  const subtitle =
    `Of ${counted(whole, "problem")} searched in both, ${number(gained(round))} newly solved ` +
    `and ${number(lost(round))} no longer solved.`;
  return card("change", title, subtitle, table(["", ...LEVELS.map((now) => `>now ${now}`)], rows));
}

function failuresCard(round) {
  const rows = round.failures.map((each) => tableRow(each.error, cell(number(each.problems))));
  const subtitle = `A tool broke on ${counted(round.failed, "problem")}. Run \`stepmine generate\` again to retry.`;
  return card("failures", "Failures", subtitle, table([], rows));
}

function summary(rounds, round) {
  const tokens = round.generated_tokens;
  const each = tokens ? `${number(tokens / round.done)} a problem` : "not recorded";
  return [
    tiles(round, ["Generated tokens", tokens ? compact(tokens) : NONE, each]),
    round.failed > 0 && failuresCard(round),
    rounds.length > 0 && roundsCard(rounds, round),
    h(
      "div.cards",
      sourcesCard(round),
      qCard(round),
      h("div.column", verdictsCard(round), funnelCard(round, "sft", "SFT funnel", "trajectories")),
      funnelCard(round, "ppm", "Pair funnel", "candidate pairs"),
      droppedCard(round),
      costCard(round),
    ),
    round.before !== null && changeCard(round),
  ];
}
