// The few kinds of chart that the summary is made of.

const SEGMENTS = [
  ["easy", "good", "Easy: only correct answers"],
  ["medium", "mixed", "Medium: both"],
  ["hard", "bad", "Hard: none correct"],
  ["failed", "broken", "Failed"],
  ["unsearched", "idle", "Not searched"],
];

const ROUGH = new Intl.NumberFormat("en", { notation: "compact" });

const note = (...children) => h("p.note", children);
const cell = (text) => h("td.number", text);
const rowName = (name) => h("th", { scope: "row" }, name);
const tableRow = (name, ...cells) => h("tr", rowName(name), cells);

function card(id, title, subtitle, ...children) {
  return h("section.card", { id }, h("h2", title), note(prose(subtitle)), children);
}

/** The heading over a column of tracks. On a phone it is hidden with them. */
const TRACK = Symbol();

/** A heading that starts with ">" is over numbers. */
function table(headings, rows) {
  const heading = (text) => {
    if (text === TRACK) return h("th.over-tracks");
    return text[0] === ">" ? h("th.number", text.slice(1)) : h("th", text);
  };
  const head = headings.length > 0 && h("thead", h("tr", headings.map(heading)));
  return h("div.scroll", h("table", head, h("tbody", rows)));
}

function legend(entries) {
  return h(
    "ul.legend",
    entries.map(([colour, label]) => h("li", h(`i.${colour}`), label)),
  );
}

function difficultyBar(counts) {
  const parts = SEGMENTS.filter(([key]) => counts[key]).map(([key, colour]) => ({
    label: `${number(counts[key])} ${key}`,
    colour,
    share: counts[key],
  }));
  return h(
    "div.stack",
    { role: "img", "aria-label": parts.map((part) => part.label).join(", ") },
    parts.map((part) => h(`i.${part.colour}`, { "--share": part.share, title: part.label })),
  );
}

/** A table row: a name with its meaning, a bar from `start` of `whole`, the count and its share. */
function barRow({ name, meaning, count, whole, colour, start = 0, sign = "" }) {
  const bar = h(`i.${colour}`, { "--start": start / whole || 0, "--share": count / whole || 0 });
  return tableRow(
    [name, meaning && h("small", prose(meaning))],
    h("td.chart", h("div.track", count > 0 && bar)),
    cell(sign + number(count)),
    h("td.number.quiet", percent(count, whole)),
  );
}

/** Counts in equal bins from -1 to +1. The scale is logarithmic, since most lie at the two ends. */
function histogram(counts) {
  const tallest = Math.max(...counts);
  const edge = (index) => (2 * index) / counts.length - 1;
  const bars = counts.map((count, index) => {
    const title = `${signed(edge(index))} to ${signed(edge(index + 1))}: ${counted(count, "step")}`;
    const attributes = { "--share": Math.log1p(count) / Math.log1p(tallest), title };
    const label = h("span", ROUGH.format(count));
    return h("div", count > 0 && h(`i.${tone(edge(index + 0.5))}`, attributes, label));
  });
  return [
    h("div.histogram", { role: "img", "aria-label": `Steps by Q: ${counts.join(", ")}` }, bars),
    h(
      "div.axis",
      ["−1", "−0.5", "0", "+0.5", "+1"].map((tick) => h("span", tick)),
    ),
  ];
}
