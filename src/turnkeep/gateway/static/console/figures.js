// The canary's report as a table, which is also the plots' text alternative.

import { byId, h, patch } from "./dom.js";
import { count, dollars, duration, percent } from "./format.js";
import { chosen, figures } from "./state.js";
import { pathLabel, placeholder, table } from "./widgets.js";

const spread = (name) => (path) => `${duration(path[`${name}_p50_ms`])} / ${duration(path[`${name}_p95_ms`])}`;

const SHARED = {
  Runs: (path) => count(path.runs),
  Completion: (path) => percent(path.completion_rate),
  "Start failures": (path) => count(path.start_failures),
  "Never finished": (path) => count(path.never_finished),
  "Fell back to inline": (path) => count(path.fallbacks),
  Retried: (path) => percent(path.retry_rate),
  Truncated: (path) => percent(path.truncation_rate),
  "Duration, p50 / p95": spread("duration"),
  "Tokens a run": (path) => count(path.tokens_per_run),
  "Cache reads": (path) => percent(path.cache_read_rate),
  "Cost a run": (path) => dollars(path.cost_per_run.total),
};
const CHAT = {
  "First token, p50 / p95": spread("first_token"),
  "Disconnects recovered": (path) => `${count(path.disconnects_recovered)} of ${count(path.disconnects)}`,
};
const JOB = {
  "Queue wait, p50 / p95": spread("queue"),
  "Callbacks delivered": (path) => percent(path.callback_success_rate),
};

export function showFigures() {
  if (!figures.data || figures.stale) return patch(byId("figures"), placeholder(figures));
  const { workflow, inline } = figures.data.paths;
  const shapes = Object.keys({ ...workflow.result_shape, ...inline.result_shape });
  const rows = [
    ...Object.entries({ ...SHARED, ...(chosen.surface === "chat" ? CHAT : JOB) }),
    ...shapes.map((name) => [`Results with ${name}`, (path) => percent(path.result_shape[name])]),
  ].map(([name, read]) => h("tr", h("th", { scope: "row" }, name), h("td", read(workflow)), h("td", read(inline))));
  patch(byId("figures"), table("numbers", [chosen.surface, pathLabel("workflow"), pathLabel("inline")], rows));
}
