// Building and updating the page. Strings only ever become text nodes or attribute values, never markup.

const SVG_TAGS = new Set(["svg", "rect", "line", "circle"]);

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("p.muted", {title}, "text", child)`. The attributes are optional, and `key` names a node across updates. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name === "onclick" || name === "onsubmit" || name === "onchange") element[name] = value;
    else element.setAttribute(name === "key" ? "data-key" : name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Change only what differs, so that focus, selection, scrolling and half-typed input all survive. */
export function patch(parent, ...children) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const nodes = present(children).map((child) => {
    const wanted = child instanceof Node ? child : new Text(child);
    const existing = spare.get(identity(wanted))?.shift();
    return existing ? update(existing, wanted) : wanted;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function update(node, wanted) {
  if (node instanceof Text) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  Object.assign(node, { onclick: wanted.onclick, onsubmit: wanted.onsubmit, onchange: wanted.onchange });
  patch(node, [...wanted.childNodes]);
  return node;
}
