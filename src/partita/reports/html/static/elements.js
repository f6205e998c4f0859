// Users' text reaches the page only through these, as text nodes and attribute values. Nothing parses markup.
const SVG = document.querySelector("svg").namespaceURI;

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => filled(document.createElementNS(SVG, tag), attributes, children);
const mark = (classes, text = "") => html("span", { class: `mark ${classes}`, "aria-hidden": true }, text);
const flagMark = (flag) => mark(`${flag === "change" ? "closed" : "current"} flag-${flag}`);
const quiet = (...children) => html("span", { class: "quiet" }, children);

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
