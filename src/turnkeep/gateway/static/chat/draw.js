// Draws the parts of an answer.
import { el, isWebUrl, link } from "./dom.js";
import { markdown } from "./markdown.js";

const TOOL_STATES = {
  running: "Running",
  queued: "Waiting",
  asking: "Needs approval",
  denied: "Denied",
  done: "Done",
  failed: "Did not succeed",
  unfinished: "No result",
};
// Private-use characters carry citation marks through Markdown.
const MARK = /\ue000(\d+)\ue001/;
const MARK_CHARACTERS = /[\ue000\ue001]/g;

export function drawPart(part, answer) {
  switch (part.kind) {
    case "text":
      return drawText(part);
    case "thinking":
      return el("details", { className: "thinking" }, el("summary", {}, "Thinking"), el("p", {}, part.text));
    case "tool":
      return drawTool(part, answer);
    case "component":
      return el("figure", { className: "component" }, el("figcaption", {}, label(part.component)), value(part.props));
    case "sources":
      return el("ol", { className: "sources", ariaLabel: "Sources" }, ...part.sources.map(drawSource));
    default:
      return el("p", { className: part.kind }, part.text);
  }
}

function drawText({ text, marks }) {
  const plain = text.replace(MARK_CHARACTERS, "\ufffd");
  let marked = "";
  let from = 0;
  for (const { at, number } of marks) {
    const cited = plain.slice(from, Math.max(at, from)).trimEnd();
    const mark = `\ue000${number}\ue001`;
    if (cited || !marked.endsWith(mark)) marked += cited + mark;
    from += cited.length;
  }
  const element = el("div", { className: "prose" }, markdown(marked + plain.slice(from)));
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const withMarks = [];
  while (marks.length && walker.nextNode()) if (MARK.test(walker.currentNode.data)) withMarks.push(walker.currentNode);
  for (const node of withMarks) {
    node.replaceWith(...node.data.split(MARK).map((piece, at) => (at % 2 ? el("sup", {}, piece) : piece)));
  }
  return element;
}

function drawSource({ url, title, quote }) {
  return el("li", {}, isWebUrl(url) ? link(url, title) : title, quote && el("q", {}, quote.trim()));
}

function drawTool({ id, name, input, output, state }, answer) {
  const heading = [el("code", {}, name), el("span", { className: "state" }, TOOL_STATES[state])];
  const className = `tool ${state}`;
  if (state === "asking") {
    const approve = el("button", { className: "primary", onclick: () => answer(id, true) }, "Approve");
    const deny = el("button", { onclick: () => answer(id, false) }, "Deny");
    const choices = el("div", { className: "choices" }, approve, deny);
    const body = el("div", { className: "body" }, value(input, String), choices);
    return el("div", { className, role: "group", ariaLabel: `Run ${name}?` }, el("div", { className: "heading" }, ...heading), body);
  }
  const shown = Object.entries({ Input: input, Output: output }).filter(([, each]) => each !== undefined);
  if (!shown.length) return el("div", { className }, el("div", { className: "heading" }, ...heading));
  const details = shown.flatMap(([title, each]) => [el("h3", {}, title), el("pre", {}, JSON.stringify(each, null, 2))]);
  const summary = el("summary", { className: "heading" }, ...heading);
  return el("details", { className }, summary, el("div", { className: "body" }, ...details));
}

const isObject = (each) => each !== null && typeof each === "object";
const label = (name) => name.replace(/[-_]+/g, " ").replace(/^./, (first) => first.toUpperCase());

/** This page cannot know an app's components, so it lays their props out by shape. */
function value(each, name = label) {
  if (!isObject(each)) return el("span", {}, String(each));
  if (!Array.isArray(each)) {
    const field = ([key, item]) => el("div", { className: isObject(item) ? "wide" : "" }, el("dt", {}, name(key)), el("dd", {}, value(item, name)));
    return el("dl", {}, ...Object.entries(each).map(field));
  }
  if (!each.length || !each.every((row) => isObject(row) && !Array.isArray(row))) {
    return el("ul", {}, ...each.map((item) => el("li", {}, value(item, name))));
  }
  const columns = [...new Set(each.flatMap(Object.keys))];
  const row = (item) => el("tr", {}, ...columns.map((key) => el("td", {}, value(item[key] ?? "", name))));
  const head = el("tr", {}, ...columns.map((key) => el("th", {}, name(key))));
  return el("table", {}, el("thead", {}, head), el("tbody", {}, ...each.map(row)));
}
