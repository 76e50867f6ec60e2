// Alerts and the audit trail.

import { byId, h, patch } from "./dom.js";
import { count, keyValue, words } from "./format.js";
import { alerts, audit } from "./state.js";
import { badge, empty, placeholder, time } from "./widgets.js";

export function showLogs() {
  const activeFirst = alerts.data?.alerts.toSorted((a, b) => b.active - a.active);
  show("alerts", alerts, activeFirst?.map(alertItem), "No alerts have been raised.");
  show("audit", audit, audit.data?.entries.map(auditItem), "Nothing has been changed yet.");
}

function show(id, feed, items, nothing) {
  patch(byId(id), !items ? placeholder(feed) : items.length ? h("ul", items) : empty(nothing));
  byId(id).classList.toggle("is-stale", feed.stale);
}

const item = (key, at, heading, detail) =>
  h("li", { key }, h("p.row", heading, h("span.end.muted", time(at))), h("p.muted", detail));

function alertItem(alert) {
  const heading = [
    h("b", words(alert.kind)),
    alert.surface && h("span", alert.surface),
    alert.count > 1 && h("span.muted", `${count(alert.count)} times`),
    alert.active && badge(alert.digest ? "warning" : "bad", "active"),
  ];
  return item(alert.id, alert.first_at, heading, alert.text);
}

function auditItem({ surface, at, actor, action, before, after, reason }) {
  const heading = [
    h("b", words(action)),
    h("span", surface),
    before !== after && h("code", `${keyValue(before)} → ${keyValue(after)}`),
  ];
  return item(`${surface} ${at} ${action}`, at, heading, [h("bdi", actor), reason && [": ", h("bdi", reason)]]);
}
