// The page: a header that picks the round, then its summary and its trees.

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

const tabs = data.rounds.map((round) => {
  const open = () => {
    press(tabs, tab);
    const heading = h(
      "div.heading",
      h("h1", `Round ${round.round}`),
      note(settings(round.settings)),
    );
    fill(main, heading, summary(data.rounds, round), viewer(round));
  };
  const tab = h("button", { onclick: open }, `Round ${round.round}`);
  return tab;
});

const toTrees = () => document.getElementById("trees").scrollIntoView();
const { total, searchable } = data.problems;

document.title = `${plain(data.workspace)} · stepmine report`;
document.body.append(
  h(
    "header",
    h("p.brand", h("b", "stepmine"), ` / ${data.workspace}`),
    tabs.length > 1 && h("nav", { "aria-label": "Rounds" }, tabs),
    h("button.jump", { onclick: toTrees }, "Trees ↓"),
  ),
  main,
  h(
    "footer",
    `${counted(total, "problem")} in the workspace, ${number(searchable)} of them open to search. ` +
      `Pilots and evaluations are left out. Made by stepmine ${data.version} on ${data.created}.`,
  ),
);
tabs.at(-1).click();
