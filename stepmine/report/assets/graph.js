// A tree drawn from left to right: one column a step, one row a leaf.

const PILL = { width: 78, height: 26 }; // As in viewer.css.
const COLUMN = 96;
const ROW = 32;
const MARGIN = 8;
const MARKS = { correct: "✓", wrong: "✗", no_answer: "✗" };

/** Link a tree's flat nodes, and return them by id. Parents come before their children. */
function link(tree) {
  const nodes = new Map();
  for (const stored of tree.nodes) {
    const parent = nodes.get(stored.parent);
    const node = { ...stored, parent, children: [], path: [], blamedBy: new Set() };
    if (parent) {
      node.path = [...parent.path, node];
      parent.children.push(node);
    }
    nodes.set(node.id, node);
  }
  for (const trajectory of tree.trajectories) {
    nodes.get(trajectory.leaf_id).trajectory = trajectory;
    nodes.get(trajectory.found_error_id)?.blamedBy.add("completions");
    nodes.get(trajectory.given_error_id)?.blamedBy.add("the imported file");
  }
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
  if (!node.verdict) return node.visits ? signed(node.q) : node.taken ? NONE : "unvisited";
  return [`${MARKS[node.verdict] ?? "?"} `, typesetInline(node.answer ?? ["none"])];
}

const isFaulted = (node) =>
  node.blamedBy.size > 0 || node.reviews?.some((each) => each.score < 0.5);

function pill(node, at, onPick) {
  const classes = [
    node.parent ? tone(node.q) : "idle",
    node.status !== "ok" && "dropped",
    node.verdict && !node.children.length && "answer",
    isFaulted(node) && "faulted",
  ];
  const title = `#${node.id}: ${node.status}, Q ${signed(node.q)}, ${counted(node.visits, "visit")}`;
  return h(
    `button.node.${classes.filter(Boolean).join(".")}`,
    { "--x": at.x, "--y": at.y, "data-node": node.id, title, onclick: () => onPick(node) },
    node.parent && h("small", `#${node.id}`),
    h("span", pillText(node)),
  );
}

function edge(from, to, visits) {
  const [x, y, end] = [from.x + PILL.width, from.y + PILL.height / 2, to.y + PILL.height / 2];
  const bend = x + (to.x - x) / 2;
  const turn = `M${bend - 6},${y}q6,0 6,6V${end - 6}q0,6 6,6H${to.x}`;
  const d = y === end ? `M${x},${y}H${to.x}` : turn;
  return svg("path.edge", { d, "stroke-width": Math.min(5, 1 + Math.log2(visits || 1)) });
}

/** The drawing, and functions to ask it for a node, mark the paths to some, and scroll to them. */
function graph(root, showAll, onPick) {
  const places = layout(root, showAll);
  const [pills, lines] = [new Map(), new Map()];
  for (const [node, at] of places) {
    pills.set(node, pill(node, at, onPick));
    if (node.parent) lines.set(node, edge(places.get(node.parent), at, node.visits));
  }
  const extent = (axis) => Math.max(...[...places.values()].map((at) => at[axis])) + MARGIN;
  const size = { width: extent("x") + PILL.width, height: extent("y") + PILL.height };
  const edges = svg("svg", size, [...lines.values()]);
  const mark = (ends) => {
    for (const [node, button] of pills) {
      button.setAttribute("aria-pressed", ends.includes(node));
      const [line, isOnPath] = [lines.get(node), ends.some((end) => end.path.includes(node))];
      if (line?.classList.toggle("marked", isOnPath)) edges.append(line); // Drawn last, so on top.
    }
  };
  // The frame grows if it must, to hold both sides of a pair. It scrolls no further than needed.
  const reveal = (ends, frame) => {
    const boxes = ends.map((node) => pills.get(node));
    const span = (start, length) => [
      Math.min(...boxes.map((box) => box[start])) - 2 * MARGIN,
      Math.max(...boxes.map((box) => box[start] + box[length])) + 2 * MARGIN,
    ];
    const [[top, bottom], [left, right]] = [
      span("offsetTop", "offsetHeight"),
      span("offsetLeft", "offsetWidth"),
    ];
    frame.style.setProperty("--needed", bottom - top + ROW);
    frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, bottom - frame.clientHeight));
    frame.scrollLeft = Math.min(left, Math.max(frame.scrollLeft, right - frame.clientWidth));
  };
  const element = h("div.drawing", edges, [...pills.values()]);
  return { element, has: (node) => places.has(node), mark, reveal };
}
