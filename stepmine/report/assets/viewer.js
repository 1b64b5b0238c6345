// The tree viewer: a list of problems that can be searched, and the tree that is picked in it.

const DIFFICULTY_COLOURS = { easy: "good", medium: "mixed", hard: "bad" };

function findTree(run, { problem, tree = "0" }) {
  const own = problem ? run.trees.filter((each) => each.problem_id.startsWith(problem)) : [];
  return own.find((each) => String(each.tree) === tree) ?? own[0];
}

function searchBox(trees, buttons) {
  const searchable = (text) => text.toLowerCase().replace(/[{}$]/g, "");
  const texts = trees.map((tree) =>
    searchable([tree.problem_id, tree.difficulty, sourceOf(tree.question)].join(" ")),
  );
  const found = h("p.note.found", { "aria-live": "polite" });
  const search = ({ target }) => {
    const words = searchable(target.value).split(/\s+/).filter(Boolean);
    buttons.forEach((button, index) => {
      button.hidden = !words.every((word) => texts[index].includes(word));
    });
    const count = buttons.filter((button) => !button.hidden).length;
    fill(
      found,
      words.length > 0 && `${count} of the ${counted(trees.length, "tree")} in this file`,
    );
  };
  const label = "Search these problems";
  return [
    h("input", { type: "search", placeholder: label, "aria-label": label, oninput: search }),
    found,
  ];
}

/** Its element, a function that shows a place in it, and one that tells the problem shown. */
function viewer(run, pagePlace) {
  const hint = "Choose others with `stepmine report --problem WORDS`.";
  if (!run.trees.length) {
    const element = card("trees", "Trees", `None of this run's is included. ${hint}`);
    return { element, show: () => {}, problem: () => undefined };
  }
  const placeOf = (tree) => ({
    ...pagePlace,
    problem: tree.problem_id,
    tree: tree.tree || undefined,
  });
  const buttons = run.trees.map((tree) =>
    h(
      "button",
      { onclick: () => go(placeOf(tree)) },
      badge(DIFFICULTY_COLOURS[tree.difficulty], tree.difficulty),
      h("span.text", typesetInline(tree.question)),
    ),
  );
  const list = h("nav.problems", { "aria-label": "Problems" }, buttons);
  const [missing, holder] = [h("div"), h("div.tree")];
  let current = {};

  const show = (place) => {
    const tree = findTree(run, place) ?? run.trees[0];
    const isMissing = place.problem && !findTree(run, place);
    fill(
      missing,
      isMissing &&
        notice(
          `This file has no tree of problem ${place.problem} in ${run.run}. Another is shown.`,
        ),
    );
    if (tree !== current.tree) {
      current = { tree, view: treeView(run, tree, placeOf(tree)) };
      fill(holder, current.view.parts);
      const button = buttons[run.trees.indexOf(tree)];
      press(buttons, button);
      const below = button.offsetTop + button.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(button.offsetTop, Math.max(list.scrollTop, below));
    }
    current.view.show(isMissing ? {} : place);
  };
  const subtitle = `${counted(run.trees.length, "tree")} of this run. Pick a step or a pair; thicker lines had more visits. ${hint}`;
  const sidebar = h("div.sidebar", searchBox(run.trees, buttons), list);
  const element = card("trees", "Trees", subtitle, missing, h("div.viewer", sidebar, holder));
  return { element, show, problem: () => current.tree.problem_id };
}
