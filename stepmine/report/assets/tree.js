// One tree: its problem, its drawing, and the step or pair that is picked in it.

const LONGEST_GOLD = 200;

function golds(each) {
  const text = each.map(sourceOf).join(" or ");
  if (text.length > LONGEST_GOLD) return h("details", h("summary", "A long one"), h("pre", text));
  return h(
    "b",
    each.map((gold, index) => [index > 0 && " or ", typesetInline(gold)]),
    !text && "none",
  );
}

function problemHeading(tree) {
  const facts = [
    tree.source,
    counted(tree.rollouts, "rollout"),
    tree.generated_tokens > 0 && counted(tree.generated_tokens, "token"),
    tree.tree > 0 && `tree ${tree.tree}`,
    tree.nodes_left_out > 0 && `${counted(tree.nodes_left_out, "later node")} left out`,
  ];
  const remedy =
    ", so these labels are out of date, and no recipe takes them. Run `stepmine regrade`.";
  return [
    h("div.question", typeset(tree.question)),
    h(
      "div.note.gold",
      "Gold ",
      golds(tree.golds),
      ` · ${facts.filter(Boolean).join(" · ")} · `,
      h("code", tree.problem_id),
    ),
    tree.new_golds && notice("The gold has changed to ", golds(tree.new_golds), prose(remedy)),
  ];
}

function checkbox(label, checked, onChange) {
  const input = h("input", { type: "checkbox", onchange: () => onChange(input.checked) });
  input.checked = checked;
  return h("label", input, label);
}

/** Its elements, and a function that shows the step or pair of a place. They must be on the page. */
function treeView(run, tree, treePlace) {
  const nodes = link(tree);
  const [canvas, detail] = [h("div.canvas"), h("div.detail-panel", { "aria-live": "polite" })];
  const nameOf = (pair) => `${pair.kind}-${pair.chosen_id}-${pair.rejected_id}`;
  const pairButtons = tree.pairs.map((pair) =>
    h(
      isDropped(pair) ? "button.pair.dropped" : "button.pair",
      { title: ruling(run, "ppm", pair), onclick: () => go({ ...treePlace, pair: nameOf(pair) }) },
      `${pair.kind} #${pair.chosen_id} › #${pair.rejected_id}`,
    ),
  );
  let drawing,
    picked = [];

  const draw = (showAll) => {
    drawing = graph(nodes.get(0), showAll, (node) => go({ ...treePlace, step: node.id }));
    fill(canvas, drawing.element);
    drawing.mark(picked);
  };
  const everyStep = checkbox("Dropped and unvisited steps", false, draw);
  const { classList } = document.body;
  const asWritten = checkbox("LaTeX as written", classList.contains("as-written"), (isOn) =>
    classList.toggle("as-written", isOn),
  );
  draw(false);

  const show = (place) => {
    let node = nodes.get(Number(place.step));
    const pair = node
      ? undefined
      : (tree.pairs.find((each) => nameOf(each) === place.pair) ?? tree.pairs[0]);
    if (!node && !pair) for (node = nodes.get(0); node.children[0]?.taken;) node = node.children[0];
    picked = pair ? [nodes.get(pair.chosen_id), nodes.get(pair.rejected_id)] : [node];
    if (!picked.every(drawing.has)) everyStep.querySelector("input").click();
    press(pairButtons, pairButtons[tree.pairs.indexOf(pair)]);
    drawing.mark(picked);
    drawing.reveal(picked, canvas);
    fill(detail, pair ? pairDetail(run, pair, ...picked) : nodeDetail(run, node));
  };
  const colours = legend([
    ["good", "Q ≥ 0.5"],
    ["mixed", "between"],
    ["bad", "Q ≤ −0.5"],
  ]);
  const parts = [
    problemHeading(tree),
    canvas,
    h("div.controls", colours, everyStep, asWritten),
    pairButtons.length > 0 && h("div.pairs", h("h4", "Pairs"), pairButtons),
    detail,
  ];
  return { parts, show };
}
