// The page: a header that picks a round, an import or the evaluations, and what it shows.

const data = JSON.parse(document.getElementById("data").textContent);
const main = h("main");

function settings({ model, strategy, rollouts, candidates }) {
  const parts = [
    model,
    strategy && `${strategy} search`,
    rollouts && counted(rollouts, "rollout"),
    candidates && counted(candidates, "candidate"),
  ];
  return parts.filter(Boolean).join(" · ");
}

const pages = [
  ...data.rounds.map((round) => [
    `Round ${round.round}`,
    () => [summary(data.rounds, round), viewer(round)],
    settings(round.settings),
  ]),
  ...data.imports.map((run) => [
    run.run,
    () => [importSummary(run), viewer(run)],
    `Round ${run.round} · ${settings(run.settings)}`,
  ]),
  data.consensus.length > 0 && ["Consensus", () => consensusPage(data.consensus)],
  data.evaluations.length > 0 && ["Evaluations", () => evaluationsPage(data.evaluations)],
].filter(Boolean);

function openPage([title, contents, subtitle]) {
  fill(main, h("div.heading", h("h1", title), note(subtitle)), contents());
  jump.hidden = !document.getElementById("trees");
}

const tabs = choices(pages, ([title]) => h("button", title), openPage);
const toTrees = () => document.getElementById("trees").scrollIntoView();
const jump = h("button.jump", { onclick: toTrees }, "Trees ↓");
const { total, searchable } = data.problems;

document.title = `${plain(data.workspace)} · stepmine report`;
document.body.append(
  h(
    "header",
    h("p.brand", h("b", "stepmine"), ` / ${data.workspace}`),
    tabs.length > 1 && h("nav", { "aria-label": "Pages" }, tabs),
    jump,
  ),
  main,
  h(
    "footer",
    `${counted(total, "problem")} in the workspace, ${number(searchable)} of them open to search. ` +
      `Pilots are left out. Made by stepmine ${data.version} on ${data.created}.`,
  ),
);
tabs.at((data.rounds.length || data.imports.length) - 1).click();
