// The figures of a run of imported solutions.

const REPLAYS = [
  ["replayed", "as recorded", "good", "Its code printed the same again."],
  ["codeless", "no code", "idle", ""],
  ["unrecorded", "no output recorded", "idle", "Its code was run, with nothing to compare."],
  ["changed", "changed", "bad", "Its code now prints something else, so no recipe takes it."],
  ["dropped", "dropped", "bad", "The sandbox stopped one of its steps."],
];

function replaysCard({ solutions }) {
  const { total: whole, cells, cells_replayed: same, with_first_error: labelled } = solutions;
  const rows = REPLAYS.filter(([key]) => solutions[key]).map(([key, name, colour, meaning]) =>
    barRow({ name, meaning, count: solutions[key], whole, colour }),
  );
  const facts = [
    `What became of ${counted(whole, "solution")}.`,
    cells > 0 && `${number(same)} of ${counted(cells, "output")} came out as recorded.`,
    labelled > 0 && `${number(labelled)} came with a label of their first error.`,
  ];
  return card("replays", "Imported solutions", facts.filter(Boolean).join(" "), table([], rows));
}

function importSummary(run) {
  const { total } = run.solutions;
  return [
    tiles(run, ["Solutions", compact(total), `${(total / run.done).toFixed(1)} a problem`]),
    h(
      "div.cards",
      h("div.column", replaysCard(run), verdictsCard(run)),
      qCard(run),
      funnelCard(run, "sft", "SFT funnel", "trajectories"),
      funnelCard(run, "ppm", "Pair funnel", "candidate pairs"),
      sourcesCard(run),
      droppedCard(run),
    ),
  ];
}
