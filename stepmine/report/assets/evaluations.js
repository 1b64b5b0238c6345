// The evaluations: all side by side, then the one that is picked.

const HUES = 8;
const hue = (index) => `hue${index % HUES}`;
const shortName = (run) => run.run.replace(/^evaluate-/, "");
const lastPart = (model) => model?.split("/").at(-1);
const selectorName = (selector) => (selector === "pass" ? "any correct (pass@N)" : selector);
const curve = (run, selector, x) =>
  run.curves.filter((point) => point.selector === selector).map((p) => ({ ...p, x: p[x] }));

function intervalCells(figure) {
  const range = h("i.idle", { "--start": figure.low, "--share": figure.high - figure.low });
  const mark = h("i.good", { "--start": figure.accuracy, "--share": 0 });
  return [h("td.chart", h("div.track.interval", range, mark)), cell(withInterval(figure))];
}

const retrieval = (run) =>
  run.retrieval === "never" ? "" : ` · ${run.retrieval}: ${run.retrievals.toFixed(2)} retrievals`;

function warnings({ training, stale, problems }) {
  const which =
    training === problems ? "on training problems" : `${counted(training, "training problem")}`;
  return [
    training > 0 && [" ", badge("mixed", `${which}, not held out`)],
    stale > 0 && [" ", badge("bad", `${counted(stale, "gold")} changed since: regrade`)],
  ];
}

function runsCard(runs, buttons) {
  const rows = runs.map((run, index) => {
    const models = [run.policy, run.reward, run.discriminator].filter(Boolean).map(lastPart);
    const about = `Round ${run.round} · ${models.join(" + ")} · ${run.selector}${retrieval(run)}`;
    return tableRow(
      [buttons[index], warnings(run), h("small", about)],
      intervalCells(run),
      cell(run.seeds > 1 ? `± ${(100 * run.seed_sd).toFixed(1)} (${run.seeds})` : NONE),
      cell(number(run.n)),
      cell(compact(run.tokens)),
      cell(number(run.problems) + (run.failed ? `, ${number(run.failed)} failed` : "")),
    );
  });
  const more = runs[0].runs - runs.length;
  return card(
    "evaluations",
    "Accuracy",
    "With 95% intervals. Tokens are generated ones, for one problem. Pick a run for its details." +
      (more ? ` ${number(more)} more are in the view \`evaluations\`.` : ""),
    table(["", TRACK, ">Accuracy", ">SD (seeds)", ">N", ">Tokens", ">Problems"], rows),
  );
}

/** As many runs as there are colours: the picked one, and the rest of its policy's first. */
function tokensCard(runs, picked) {
  const rank = (run) => (run === picked ? 0 : run.policy === picked.policy ? 1 : 2);
  const nearest = runs.toSorted((a, b) => rank(a) - rank(b)).slice(0, HUES);
  const lines = runs
    .filter((run) => nearest.includes(run))
    .map((run, index) => ({
      label:
        shortName(run) +
        (run.reward ? ` (${lastPart(run.reward)})` : "") +
        (run.training ? ", on training problems" : ""),
      colour: hue(index),
      points: curve(run, run.selector, "tokens"),
    }));
  const subtitle = "Each run's own selector. A reward model's computation is not counted.";
  return card("tokens", "Accuracy against tokens", subtitle, plot(lines, "tokens a problem"));
}

function budgetCard(run) {
  const known = new Set(run.curves.map((point) => point.selector));
  const twins = ["best", "weighted"].map((rule) => `${rule}:${run.selector.split(":")[1]}`);
  const lines = [...new Set([run.selector, ...twins, "vote", "pass"])]
    .filter((selector) => known.has(selector))
    .map((selector, index) => ({
      label: selectorName(selector),
      colour: hue(index),
      points: curve(run, selector, "n"),
    }));
  const subtitle = `${shortName(run)}: the mean over subsets of its samples.`;
  const isCurve = lines[0].points.length > 1;
  return isCurve && card("budget", "Accuracy against N", subtitle, plot(lines, "samples"));
}

function breakdownCard(id, title, subtitle, figures, name) {
  const rows = figures.map((each) => tableRow(name(each), intervalCells(each)));
  return figures.length > 1 && card(id, title, subtitle, table([], rows));
}

function details(runs, run) {
  const whole = run.curves.filter((point) => point.n === run.n);
  const subtitle = `${shortName(run)}, at N = ${number(run.n)}.`;
  const set = (each) => [each.name, h("small", counted(each.problems, "problem"))];
  return [
    tokensCard(runs, run),
    budgetCard(run),
    breakdownCard("selectors", "By selector", subtitle, whole, (p) => selectorName(p.selector)),
    breakdownCard("sets", "By problem set", subtitle, run.sets, set),
  ];
}

function evaluationsPage(runs) {
  const below = h("div.cards");
  const pick = (run) => {
    press(buttons, buttons[runs.indexOf(run)]);
    fill(below, details(runs, run));
  };
  const buttons = runs.map((run) => h("button.run", { onclick: () => pick(run) }, shortName(run)));
  const richest = runs.reduce((best, run) => (run.curves.length > best.curves.length ? run : best));
  pick(richest);
  return [runsCard(runs, buttons), below];
}

function consensusPage(rounds) {
  const stages = [
    ["answered", "An answer was chosen", ""],
    ["agreed", "The discriminator agreed", ""],
    ["confident", "With half the votes or more", "What recipes take, if `label_sources` allows."],
  ];
  return rounds.map((round) => {
    const rows = stages.map(([key, name, meaning]) =>
      barRow({ name, meaning, count: round[key], whole: round.problems, colour: "good" }),
    );
    const subtitle = `${counted(round.problems, "problem")} with no gold answer.`;
    return card(`consensus-${round.round}`, `Round ${round.round}`, subtitle, table([], rows));
  });
}
