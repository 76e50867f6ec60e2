// Each gate's interval, drawn against the margin beyond which it is harm.

import { byId, h, patch } from "./dom.js";
import { count, signed, words } from "./format.js";
import { chosen, reports } from "./state.js";
import { badge, placeholder, table } from "./widgets.js";

const LEVELS = { harm: "bad", proven: "good", "no harm seen": "busy", "not enough data": "idle" };

export function showGates() {
  const feed = reports.get(chosen.surface);
  const first = feed.data?.gates[0];
  const runs = first && `${count(first.workflow_runs)} workflow and ${count(first.inline_runs)} inline runs`;
  patch(
    byId("gates"),
    h("header", h("h3", "Gates"), runs && h("span.muted", runs, !feed.data.rollout && ", last 7 days")),
    feed.data
      ? table("gates", ["Gate", "Workflow − inline", "Interval; shaded is harm", "Verdict"], feed.data.gates.map(row))
      : placeholder(feed),
  );
}

function row(gate) {
  const unit = gate.unit === "percent" ? "%" : " pt";
  return h(
    "tr",
    h("th", { scope: "row" }, words(gate.name)),
    h(
      "td",
      gate.difference === null ? "–" : signed(gate.difference) + unit,
      gate.low !== null && h("span.muted", ` ${signed(gate.low)} to ${signed(gate.high)}`),
    ),
    h("td", interval(gate, unit)),
    h("td", badge(LEVELS[gate.verdict], gate.verdict)),
  );
}

function interval({ margin, worse, difference, low, high, verdict }, unit) {
  const reach = 1.1 * Math.max(2 * margin, Math.abs(low ?? 0), Math.abs(high ?? 0));
  const x = (value) => `${(50 + (50 * value) / reach).toFixed(1)}%`;
  const zone = { height: "100%", width: x(-margin) };
  const label = `Margin ${margin}${unit} ${worse === "either" ? "either way" : worse}`;
  return h(
    "div",
    { title: label },
    h(
      `svg.interval.${LEVELS[verdict]}`,
      { role: "img", "aria-label": label },
      worse !== "higher" && h("rect", zone),
      worse !== "lower" && h("rect", { ...zone, x: x(margin) }),
      h("line.zero", { x1: "50%", x2: "50%", y2: "100%" }),
      low !== null && [
        h("line.range", { x1: x(low), x2: x(high), y1: "50%", y2: "50%" }),
        h("circle", { cx: x(difference), cy: "50%", r: 4 }),
      ],
    ),
  );
}
