// The top of the page: whether it is safe, and whether the page can be believed.

import { byId, h, patch } from "./dom.js";
import { findings } from "./findings.js";
import { clock, count, plural, span } from "./format.js";
import { alerts, fleet, reports, temporal } from "./state.js";
import { badge } from "./widgets.js";

const HEADLINES = {
  good: ["✓", "All clear"],
  warning: ["!", "Needs a look"],
  bad: ["✕", "Needs action"],
  stale: ["?", "This page is out of date"],
  idle: ["…", "Checking"],
};

const line = ({ surface, text }) => h("li", surface && h("b", `${surface}: `), text);

export function showVerdict() {
  const feeds = [fleet, temporal, alerts, ...reports.values()];
  const stale = feeds.filter((feed) => feed.stale);
  const { level, lines } = stale.length ? outOfDate(stale) : judge(feeds);
  const [symbol, headline] = HEADLINES[level];

  patch(
    byId("verdict"),
    h(
      `section.verdict.${level}`,
      { "aria-label": "Status" },
      h("span.symbol", { "aria-hidden": "true" }, symbol),
      h("div", h("h2", headline), h("ul", lines.map(line))),
    ),
  );
  patch(byId("announcer"), headline);
  byId("console").classList.toggle("is-stale", level === "stale");
  document.title = `${symbol} ${headline} · ${fleet.data?.deployment ?? "Turnkeep"}`;

  const age = Math.max(0, ...stale.map((feed) => Date.now() - feed.at)) / 1000;
  const fresh = fleet.data && [["warning", "bad"].includes(level) && badge(level, headline), h("span.muted", "Live")];
  patch(byId("freshness"), stale.length ? badge("bad", `Stale for ${span(age)}`) : fresh);
  patch(byId("about"), fleet.data && about(fleet.data, stale.length > 0));
}

function outOfDate(stale) {
  const cause = stale.find((feed) => feed.error)?.error.message ?? "The gateway is slow to answer.";
  const since = fleet.data ? ` What you see is from ${clock(Math.min(...stale.map((feed) => feed.at)) / 1000)}.` : "";
  const advice = ["The kill switch needs no gateway, only Redis: ", h("code", "turnkeep flags kill SURFACE")];
  return { level: "stale", lines: [{ text: `${cause}${since} Trying again.` }, { text: advice }] };
}

function judge(feeds) {
  if (feeds.some((feed) => !feed.data)) return { level: "idle", lines: [{ text: "Reading the figures." }] };
  const lines = findings(fleet.data, reports, alerts.data.alerts, temporal.data);
  if (lines.length) return { level: lines[0].level, lines };

  const paths = [...reports.values()].flatMap((feed) => Object.values(feed.data.paths));
  const total = (name) => paths.reduce((sum, figures) => sum + figures[name], 0);
  const failed = total("failed") + total("start_failures") + total("never_finished");
  const traffic = total("runs")
    ? `${plural(total("runs"), "run")} in the last 15 minutes, of which ${failed ? count(failed) : "none"} failed.`
    : "No run has finished in the last 15 minutes.";
  return { level: "good", lines: [{ text: `No active alerts, and the gateways agree. ${traffic}` }] };
}

function about({ deployment, env, slack, surfaces }, stale) {
  const gateways = new Set(surfaces.flatMap((status) => status.gateways.map(({ gateway }) => gateway)));
  const reachable = temporal.data?.reachable;
  return [
    h("b.deployment", deployment === env ? env : `${deployment} · ${env}`),
    !stale && [
      h("span.muted", plural(gateways.size, "gateway")),
      temporal.data && (reachable ? h("span.muted", "Temporal up") : badge("bad", "Temporal down")),
      !slack && h("span.muted", "Slack not set"),
    ],
  ];
}
