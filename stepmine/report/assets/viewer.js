// The tree viewer: a list of problems, one tree, and the step or pair that is picked in it.

const DIFFICULTY_COLOURS = { easy: "good", medium: "mixed", hard: "bad" };

function press(buttons, pressed) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === pressed);
}

/** A button for each item. A click presses it, releases the others, and picks its item. */
function choices(items, makeButton, onPick) {
  const buttons = items.map(makeButton);
  buttons.forEach((button, index) => {
    button.addEventListener("click", () => press(buttons, button));
    button.addEventListener("click", () => onPick(items[index]));
  });
  return buttons;
}

function problemHeading(tree) {
  const facts = [
    tree.source,
    counted(tree.rollouts, "rollout"),
    tree.generated_tokens > 0 && counted(tree.generated_tokens, "token"),
    tree.tree > 0 && `tree ${tree.tree}`,
    tree.nodes_left_out > 0 && `${counted(tree.nodes_left_out, "later node")} left out`,
  ];
  return [
    h("p.question", tree.question),
    note(
      "Gold ",
      h("b", tree.gold),
      ` · ${facts.filter(Boolean).join(" · ")} · `,
      h("code", tree.problem_id),
    ),
  ];
}

function treeView(round, tree) {
  const nodes = link(tree);
  const [canvas, detail] = [h("div.canvas"), h("div.detail-panel", { "aria-live": "polite" })];
  let drawing, marked;

  const show = (ends, contents) => {
    drawing.mark((marked = ends));
    fill(detail, contents);
  };
  const pickNode = (node) => {
    press(pairButtons, null);
    show([node], nodeDetail(round, node));
  };
  const pickPair = (pair) => {
    const sides = [nodes.get(pair.chosen_id), nodes.get(pair.rejected_id)];
    show(sides, pairDetail(round, pair, ...sides));
    const { x, y } = drawing.places.get(sides[0]);
    canvas.scrollTo(x - canvas.clientWidth / 2, y - 2 * ROW);
  };
  const draw = (showAll) => {
    drawing = graph(nodes.get(0), showAll, pickNode);
    drawing.mark(marked ?? []);
    fill(canvas, drawing.element);
  };

  const pairButton = (pair) =>
    h(
      pair.drop_reason ? "button.pair.dropped" : "button.pair",
      { title: ruling(round, "ppm", pair.drop_reason) },
      `${pair.kind} #${pair.chosen_id} › #${pair.rejected_id}`,
    );
  const pairButtons = choices(tree.pairs, pairButton, pickPair);

  draw(false);
  let best = nodes.get(0);
  while (best.children.length) best = best.children[0];
  if (pairButtons.length) pairButtons[0].click();
  else pickNode(best);

  const toggle = h("input", { type: "checkbox", onchange: () => draw(toggle.checked) });
  return [
    problemHeading(tree),
    canvas,
    h(
      "div.controls",
      legend([
        ["good", "Q ≥ 0.5"],
        ["mixed", "between"],
        ["bad", "Q ≤ −0.5"],
      ]),
      h("label", toggle, "Show dropped and unvisited steps"),
    ),
    pairButtons.length > 0 && h("div.pairs", h("h4", "Pairs"), pairButtons),
    detail,
  ];
}

function viewer(round) {
  const hint = "Choose others with `stepmine report --problem ID`.";
  if (!round.trees.length)
    return card("trees", "Trees", `None of this run's is included. ${hint}`);
  const view = h("div.tree");
  const button = ({ difficulty, question }) =>
    h("button", badge(DIFFICULTY_COLOURS[difficulty], difficulty), h("span.text", question));
  const buttons = choices(round.trees, button, (tree) => fill(view, treeView(round, tree)));
  buttons[0].click();
  const subtitle = `${counted(round.trees.length, "tree")} of this run. Pick a step or a pair; thicker lines had more visits. ${hint}`;
  return card(
    "trees",
    "Trees",
    subtitle,
    h("div.viewer", h("nav.problems", { "aria-label": "Problems" }, buttons), view),
  );
}
