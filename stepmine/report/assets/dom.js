// Elements and number formats. The scripts are joined into one module, in the order of page.py.

const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Spell out characters that would be invisible, or would reorder the text around them. */
function plain(text) {
  return String(text).replace(CONTROLS, (character) => {
    const hex = character.charCodeAt(0).toString(16);
    return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, "0")}`;
  });
}

/** Replace an element's children. Strings become text and never markup; blanks are left out. */
function fill(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...kept.map((child) => (child instanceof Node ? child : plain(child))));
  return element;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, plain(value));
  }
  return fill(element, children);
}

/** `h("td.number", {title: "..."}, children)`. The attributes may be left out. */
const h = (selector, ...rest) => build((tag) => document.createElement(tag), selector, rest);
const svg = (selector, ...rest) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, rest);

/** Text in which `backticks` mark code, as in a recipe's comments. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

const NONE = "–";
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

const sum = (values) => values.reduce((total, value) => total + value, 0);
const number = (value) => (Number.isFinite(value) ? Math.round(value).toLocaleString("en") : NONE);
const compact = (value) => (value >= 100_000 ? COMPACT.format(value) : number(value));
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const signed = (q) =>
  q === undefined ? NONE : (q < 0 ? "−" : q > 0 ? "+" : "") + Math.abs(q).toFixed(2);

/** Neither 0% nor 100% unless it is exactly so. */
function percent(part, whole) {
  if (!whole) return NONE;
  const text = ((100 * part) / whole).toFixed(1);
  if (text === "0.0" && part) return "<0.1%";
  return text === "100.0" && part < whole ? ">99.9%" : `${text}%`;
}

/** The class that colours a Q-value. */
const tone = (q) => (q === undefined ? "idle" : q >= 0.5 ? "good" : q <= -0.5 ? "bad" : "mixed");
