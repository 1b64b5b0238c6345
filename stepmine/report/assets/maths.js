// Text with formulas, as typeset.py cut it up. Only that file's tags and attributes can occur.

function mathElement([tag, attributes, style, ...children]) {
  const create = (name) => document.createElementNS("http://www.w3.org/1998/Math/MathML", name);
  const inside = children.map((child) => (Array.isArray(child) ? mathElement(child) : child));
  const element = build(create, tag, [attributes, inside]);
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}

const isBlock = (part) =>
  part?.math?.[1].display === "block" || ("source" in Object(part) && !part.math);

function typesetPart(part, index, parts) {
  if (typeof part === "string") {
    const text = isBlock(parts[index - 1]) ? part.trimStart() : part;
    return isBlock(parts[index + 1]) ? text.trimEnd() : text;
  }
  if ("fenced" in part) return h("pre.code", part.fenced);
  if ("figure" in part)
    return h("details.figure", h("summary", "A figure, as Asymptote code"), h("pre", part.figure));
  const selector = isBlock(part) ? "span.formula.block" : "span.formula";
  return h(selector, { "data-source": part.source }, mathElement(part.math));
}

const typeset = (parts) => parts.map(typesetPart);

/** For one line of a list: formulas are inline, and figures and code are left out. */
const typesetInline = (parts) =>
  parts.map((part) => {
    if (typeof part === "string") return part;
    if (!part.math) return " … ";
    const [tag, , style, ...children] = part.math;
    return h(
      "span.formula",
      { "data-source": part.source },
      mathElement([tag, {}, style, ...children]),
    );
  });

const sourceOf = (parts) => parts.map((part) => part.source ?? part).join("");
