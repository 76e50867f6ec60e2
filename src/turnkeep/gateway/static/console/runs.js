// The list of recent runs, with its filters.

import { get } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { Feed } from "./feeds.js";
import { clock, duration } from "./format.js";
import { openRun, openedRun } from "./run.js";
import { fleet } from "./state.js";
import { badge, button, empty, pathLabel, placeholder, runBadge, table, time } from "./widgets.js";

const PAGE = 15;
const filter = byId("run-filter");

let query = {};
let page = null;
const feed = new Feed(4, () => get("runs", { ...query, limit: PAGE }));

export function startRuns(cursor) {
  const { user_id, ...choices } = Object.fromEntries(new FormData(filter));
  query = { ...choices, user_id: user_id.trim(), cursor };
  page = null;
  feed.start();
}

filter.onchange = () => startRuns();
filter.onsubmit = (event) => event.preventDefault();
byId("run-search").onsubmit = (event) => {
  event.preventDefault();
  openRun(event.target.elements.run.value);
};

export function showRuns() {
  const surfaces = fleet.data.surfaces.map(({ surface }) => h("option", { key: surface }, surface));
  patch(filter.elements.surface, h("option", { value: "" }, "All surfaces"), surfaces);

  // New runs would push the focused one off the page.
  const held = page && (byId("run").open || byId("runs").querySelector("tbody :focus-visible"));
  const runs = held && page.runs.map((run) => newest(run, [openedRun(), ...(feed.data?.runs ?? [])]));
  page = held ? { ...page, runs } : feed.data;

  const headings = ["Started", "Run", "Surface", "User", "Path", "Took", "Status"];
  const none = page?.next ? `No such runs since ${clock(page.searched_to)}.` : "No runs found.";
  patch(
    byId("runs"),
    !page ? placeholder(feed) : page.runs.length ? table("runs", headings, page.runs.map(row)) : empty(none),
    h(
      "footer.row",
      h("span.muted", page && feed.stale ? "This list is out of date." : held && "New runs wait while you are here."),
      h("span.end"),
      query.cursor && button("Newest", () => startRuns()),
      (page ? page.next : query.cursor) && button("Older", () => page && startRuns(page.next)),
    ),
  );
}

const newest = (run, others) => others.find((other) => other?.ref === run.ref) ?? run;

const row = (run) =>
  h(
    "tr",
    { key: run.ref },
    h("td.muted", time(run.created_at)),
    h("td", h("button.link", { title: run.ref, onclick: () => openRun(run.ref) }, run.run_id)),
    h("td", run.surface, run.job_id && h("bdi.muted", ` ${run.job_id}`)),
    h("td", h("bdi", run.user_id ?? "–")),
    h("td", pathLabel(run.dispatch_path)),
    h("td", duration(run.duration_ms)),
    h(
      "td",
      runBadge(run),
      run.error_class && h("code.muted", ` ${run.error_class}`),
      ["pending", "undelivered"].includes(run.delivery) && [" ", badge("warning", "not delivered")],
    ),
  );
