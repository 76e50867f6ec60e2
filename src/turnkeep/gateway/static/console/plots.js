// The two paths over time, drawn by uPlot.

import { byId, h, patch } from "./dom.js";
import { clock, count, duration, failedShare, percent } from "./format.js";
import { chosen, series } from "./state.js";

const PATHS = ["workflow", "inline"];
const HEIGHT = 140;

// The newest bucket is still filling, so its count is spread over the time that it has had.
const perMinute = (figures, seconds) => (seconds < 5 ? null : (60 * figures.started) / seconds);

const MEASURES = [
  { title: "Runs a minute", format: count, floor: 1, read: perMinute },
  { title: "Failed", format: percent, floor: 0.05, read: failedShare },
  { title: "Duration, p95", format: duration, floor: 100, read: (path) => path.duration_p95_ms },
  { title: "First token, p95", format: duration, floor: 100, read: (path) => path.first_token_p95_ms, chat: true },
  { title: "Queue wait, p95", format: duration, floor: 100, read: (path) => path.queue_p95_ms, chat: false },
];

const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

class Plot {
  #chart;
  #shown;

  constructor(measure) {
    this.measure = measure;
    this.readout = h("span.readout");
    this.area = h("div.area", { role: "img", "aria-label": `${measure.title}, by path over time` });
    this.figure = h("figure.card", h("figcaption", h("h3", measure.title), this.readout), this.area);
    byId("plots").append(this.figure);
    this.#chart = new uPlot(this.#options(), [[], [], []], this.area);
    const fit = () => this.#chart.setSize({ width: this.area.clientWidth || 200, height: HEIGHT });
    new ResizeObserver(fit).observe(this.area);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#chart.redraw());
  }

  show(data) {
    this.figure.hidden = this.measure.chat === (chosen.surface !== "chat");
    this.figure.classList.toggle("is-stale", series.stale);
    if (data !== this.#shown) {
      const { points = [], until, bucket_seconds: width } = data ?? {};
      const values = (path) => points.map((point) => this.measure.read(point[path], Math.min(width, until - point.at)));
      this.#shown = data;
      this.#chart.setData([points.map(({ at }) => at), ...PATHS.map(values)]);
    }
    this.#read(this.#chart);
  }

  /** The values under the pointer, or else the latest. */
  #read({ data: [times, ...paths], cursor }) {
    const latest = times.findLastIndex((_, index) => paths.some((values) => values[index] !== null));
    const at = cursor.idx ?? latest;
    if (series.stale) return patch(this.readout, h("span.problem", "Out of date"));
    if (times[at] === undefined) return patch(this.readout, h("span.muted", series.data ? "No data" : "Loading…"));
    patch(
      this.readout,
      PATHS.map((path, index) => h(`span.path.${path}`, { title: path }, this.measure.format(paths[index][at]))),
      h("span.muted", clock(times[at])),
    );
  }

  #options() {
    const { format, floor } = this.measure;
    const axis = { stroke: colour("muted"), font: "11px system-ui, sans-serif", ticks: { show: false }, gap: 7 };
    const label = (value) => (value ? format(value) : "0");
    const line = (path) => ({
      stroke: colour(path),
      width: 1.75,
      dash: path === "inline" ? [4 * devicePixelRatio, 2 * devicePixelRatio] : undefined,
      points: { show: true, size: 4, fill: colour(path), filter: loneValues },
    });
    return {
      width: 200,
      height: HEIGHT,
      padding: [12, 14, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, sync: { key: "plots" } },
      scales: { y: { range: (_, __, most) => [0, Math.max(floor, most * 1.1)] } },
      series: [{}, ...PATHS.map(line)],
      axes: [
        { ...axis, size: 24, space: 60, grid: { show: false }, values: timeLabels },
        { ...axis, size: 54, grid: { stroke: colour("line"), width: 1 }, values: (_, ticks) => ticks.map(label) },
      ],
      hooks: { setCursor: [(chart) => this.#read(chart)] },
    };
  }
}

/** A value with no neighbour makes no line, so it gets a dot. */
function loneValues({ data }, index) {
  const values = data[index];
  return [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
}

function timeLabels(_, ticks, __, ___, step) {
  const parts = step >= 86_400 ? { month: "short", day: "numeric" } : { timeStyle: "short", hourCycle: "h23" };
  return ticks.map((at) => new Date(at * 1000).toLocaleString(undefined, parts));
}

let plots;

export function showPlots() {
  plots ??= MEASURES.map((measure) => new Plot(measure));
  for (const plot of plots) plot.show(series.data);
}
