// A tree drawn from left to right: one column a step, one row a leaf.

const PILL = { width: 66, height: 22 };
const COLUMN = 84;
const ROW = 28;
const MARGIN = 8;
const MARKS = { correct: "✓", wrong: "✗", no_answer: "✗" };

/** Link a tree's flat nodes, and return them by id. Parents come before their children. */
function link(tree) {
  const nodes = new Map();
  for (const stored of tree.nodes) {
    const parent = nodes.get(stored.parent);
    const node = { ...stored, parent, children: [], path: [] };
    if (parent) {
      node.path = [...parent.path, node];
      parent.children.push(node);
    }
    nodes.set(node.id, node);
  }
  for (const trajectory of tree.trajectories) nodes.get(trajectory.leaf_id).trajectory = trajectory;
  for (const node of nodes.values()) {
    if (node.visits || node.verdict) for (const step of node.path) step.taken = true;
    node.children.sort((a, b) => (b.q ?? -2) - (a.q ?? -2) || b.visits - a.visits || a.id - b.id);
  }
  return nodes;
}

function layout(root, showAll) {
  const places = new Map();
  let row = 0;
  const place = (node) => {
    places.set(node, { x: MARGIN + node.path.length * COLUMN, y: MARGIN + row * ROW });
    const children = node.children.filter((child) => showAll || child.taken);
    children.forEach(place);
    if (!children.length) row += 1;
  };
  place(root);
  return places;
}

function pillText(node) {
  if (!node.parent) return "question";
  if (node.status === "duplicate") return `= #${node.duplicate_of}`;
  if (node.status !== "ok") return "dropped";
  if (!node.verdict) return node.visits ? signed(node.q) : "unvisited";
  const answer = [...(node.answer ?? "none")];
  const short = answer.length > 6 ? `${answer.slice(0, 5).join("")}…` : answer.join("");
  return `${MARKS[node.verdict] ?? "?"} ${short}`;
}

function edge(from, to, visits) {
  const [x, y, end] = [from.x + PILL.width, from.y + PILL.height / 2, to.y + PILL.height / 2];
  const bend = x + (to.x - x) / 2;
  const turn = `M${bend - 6},${y}q6,0 6,6V${end - 6}q0,6 6,6H${to.x}`;
  const d = y === end ? `M${x},${y}H${to.x}` : turn;
  return svg("path.edge", { d, "stroke-width": Math.min(5, 1 + Math.log2(visits || 1)) });
}

/** The drawing, each node's place in it, and a function that marks the paths to some nodes. */
function graph(root, showAll, onPick) {
  const places = layout(root, showAll);
  const parts = new Map();
  for (const [node, at] of places) {
    const label = `#${node.id}: ${node.status}, Q ${signed(node.q)}, ${counted(node.visits, "visit")}`;
    const pill = svg(
      `g.node.${node.parent ? tone(node.q) : "idle"}${node.status === "ok" ? "" : ".dropped"}`,
      {
        transform: `translate(${at.x},${at.y})`,
        role: "button",
        tabindex: 0,
        "data-node": node.id,
        onclick: () => onPick(node),
        onkeydown: (event) => {
          if (event.key !== "Enter" && event.key !== " ") return;
          event.preventDefault();
          onPick(node);
        },
      },
      svg("title", label),
      svg("rect", { ...PILL, rx: 6 }),
      svg("text", { x: PILL.width / 2, y: PILL.height / 2 }, pillText(node)),
    );
    parts.set(node, { pill, line: node.parent && edge(places.get(node.parent), at, node.visits) });
  }
  const extent = (axis) => Math.max(...[...places.values()].map((at) => at[axis])) + MARGIN;
  const lines = svg(
    "g",
    [...parts.values()].map((part) => part.line),
  );
  const element = svg(
    "svg",
    { width: extent("x") + PILL.width, height: extent("y") + PILL.height },
    lines,
    [...parts.values()].map((part) => part.pill),
  );
  const mark = (ends) => {
    for (const [node, { pill, line }] of parts) {
      pill.setAttribute("aria-pressed", ends.includes(node));
      const isOnPath = ends.some((end) => end.path.includes(node));
      if (line?.classList.toggle("marked", isOnPath)) lines.append(line); // Drawn last, so on top.
    }
  };
  return { element, places, mark };
}
