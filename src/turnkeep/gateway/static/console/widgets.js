// Small pieces that several panels use.

import { h } from "./dom.js";
import { clock } from "./format.js";

const RUN_LEVELS = { completed: "good", failed: "bad", cancelled: "idle", running: "busy", waiting: "warning" };

export const badge = (level, text) => h(`span.badge.${level}`, text);
export const runBadge = (run) => badge(RUN_LEVELS[run.status], run.status);
export const pathLabel = (path) => h(`span.path.${path}`, path);
export const empty = (text) => h("p.empty", text);
export const placeholder = (feed) => empty(feed.error?.message ?? "Loading…");

export const button = (label, onclick, style = "plain") =>
  h(`button.${style}`, { key: label, type: "button", onclick }, label);

export function time(at) {
  const exact = new Date(at * 1000).toISOString();
  return h("time", { datetime: exact, title: exact }, clock(at));
}

export const table = (style, headings, rows) =>
  h(`table.${style}`, h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows));

export const segments = (name, values, chosen, choose) =>
  values.map((value) =>
    h(
      "label",
      { key: value },
      h("input", { type: "radio", name, value, checked: value === chosen, onchange: () => choose(value) }),
      h("span", value),
    ),
  );
