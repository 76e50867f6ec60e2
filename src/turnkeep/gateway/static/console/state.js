// What the console knows, and what the operator has chosen to look at.

import { get } from "./api.js";
import { Feed } from "./feeds.js";

export const LATELY = "15m";
export const WINDOWS = ["15m", "1h", "3h", "24h", "7d"];

export const chosen = { surface: null, window: "1h" };

export const fleet = new Feed(2, () => get("surfaces"));
export const temporal = new Feed(5, () => get("temporal"));
export const alerts = new Feed(3, () => get("alerts"));
export const audit = new Feed(5, () => get("audit", { limit: 50 }));

export const surfacePath = (surface, rest) => `surfaces/${encodeURIComponent(surface)}/${rest}`;
const inWindow = (what) => () => get(surfacePath(chosen.surface, what), { window: chosen.window });
export const series = new Feed(10, inWindow("series"));
export const figures = new Feed(30, inWindow("report"));

/** For each surface: its latest figures, gates and rollout. */
export const reports = new Map();

export function choose(choice) {
  Object.assign(chosen, choice);
  series.start();
  figures.start();
}

export function startFeeds() {
  reports.clear();
  chosen.surface = null;
  for (const feed of [fleet, temporal, alerts, audit]) feed.start();
}

/** A deploy can add or remove a job while the page is open. */
export function followSurfaces() {
  const names = fleet.data.surfaces.map(({ surface }) => surface);
  for (const [name, feed] of reports) {
    if (names.includes(name)) continue;
    feed.stop();
    reports.delete(name);
  }
  for (const name of names.filter((name) => !reports.has(name))) {
    reports.set(name, new Feed(5, () => get(surfacePath(name, "report"), { window: LATELY })).start());
  }
  if (!names.includes(chosen.surface)) choose({ surface: names[0] });
}
