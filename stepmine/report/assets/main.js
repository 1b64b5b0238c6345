// The page: a header that picks a run or the evaluations, and what it shows.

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

function runPage(run, figures) {
  const isRound = data.rounds.includes(run);
  const place = { round: String(run.round), run: isRound ? undefined : run.run };
  return {
    run,
    place,
    title: isRound ? `Round ${run.round}` : run.run,
    subtitle: [!isRound && `Round ${run.round}`, settings(run.settings)]
      .filter(Boolean)
      .join(" · "),
    figures,
  };
}

const pages = [
  ...data.rounds.map((round) => runPage(round, () => summary(data.rounds, round))),
  ...data.named.map((run) => runPage(run, () => summary([], run))),
  ...data.imports.map((run) => runPage(run, () => importSummary(run))),
  data.consensus.length > 0 && {
    place: { page: "consensus" },
    title: "Consensus",
    figures: () => consensusPage(data.consensus),
  },
  data.evaluations.length > 0 && {
    place: { page: "evaluations" },
    title: "Evaluations",
    figures: () => evaluationsPage(data.evaluations),
  },
].filter(Boolean);

/** The page that a place names; or else the latest round, of those that have its problem. */
function pageAt(place) {
  const named = pages.find((page) =>
    ["round", "run", "page"].every((key) => page.place[key] === place[key]),
  );
  const having = pages.filter((page) => page.run && findTree(page.run, place));
  const others = having.length ? having : pages;
  return (
    named ??
    others.findLast((page) => data.rounds.includes(page.run)) ??
    others.findLast((page) => page.run) ??
    others.at(-1)
  );
}

let shown = {};

function showPlace(place) {
  const page = pageAt(place);
  if (page !== shown.page) {
    const trees = page.run && viewer(page.run, page.place);
    const heading = h("div.heading", h("h1", page.title), note(page.subtitle));
    const top = document.getElementById("trees")?.getBoundingClientRect().top;
    fill(main, heading, page.figures(), trees?.element);
    press(tabs, tabs[pages.indexOf(page)]);
    jump.hidden = !trees;
    shown = { page, trees };
    // Whoever was reading a tree goes on with it.
    if (trees && top < innerHeight / 2) shown.keepsTop = top;
  }
  shown.problem = place.problem;
  shown.trees?.show(place);
  if (shown.keepsTop !== undefined)
    scrollBy(0, shown.trees.element.getBoundingClientRect().top - shown.keepsTop);
  delete shown.keepsTop;
}

const tabs = pages.map((page) =>
  h(
    "button",
    { onclick: () => go({ ...page.place, problem: shown.problem ?? shown.trees?.problem() }) },
    page.title,
  ),
);
const toTrees = () => document.getElementById("trees")?.scrollIntoView();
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
onPlace(showPlace);
const first = location.hash ? addressed() : { problem: data.opens_on ?? undefined };
go({ ...pageAt(first).place, ...first }, { replace: true });
if (first.problem) toTrees();
