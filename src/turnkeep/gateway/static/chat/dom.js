/** An element. Strings among the children become text, never markup. */
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** Give `parent` these children, leaving alone those that it has, so that focus and selection survive. */
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

export const isWebUrl = (url) => typeof url === "string" && /^https?:\/\//i.test(url);

export const link = (href, text) => el("a", { href, target: "_blank", rel: "noopener noreferrer" }, text);
