// A card for each surface: where its traffic goes, how each path is doing, and the switch.

import { call } from "./api.js";
import { confirmChange } from "./confirm.js";
import { byId, h, patch } from "./dom.js";
import { count, duration, effect, failedShare, keyValue, percent, span } from "./format.js";
import { fleet, reports, surfacePath } from "./state.js";
import { badge, button, pathLabel, table } from "./widgets.js";

const SOURCES = {
  "redis-override": "the key in Redis",
  "non-prod-default": "the default outside production",
  posthog: "the PostHog flag",
  "env-default": "the deploy-time default",
};
const FAULTS = { override_invalid: "key holds nonsense", override_unreadable: "cannot read the key" };

export function showSurfaces() {
  patch(byId("surfaces"), fleet.data.surfaces.map(card));
}

function card(status) {
  const { surface, source } = status;
  const report = reports.get(surface).data;
  const decider = report?.rollout?.state === "running" ? "set by the rollout" : SOURCES[source];
  return h(
    "article.card.surface",
    { key: surface, "aria-label": surface },
    h(
      "header",
      h("div", h("h2", surface), h("p.effect", effect(status))),
      button(`Kill ${surface}`, () => kill(surface), status.rule === "off" ? "plain" : "danger"),
    ),
    shareBar(status),
    h("p.muted", { key: "source" }, source && ["Source: ", h("code", source), `, ${decider}`]),
    report && lately(report.paths),
    h(
      "form.row",
      { onsubmit: (event) => set(event, status) },
      h("input", {
        name: "value",
        "aria-label": `Percentage of ${surface} users on workflow`,
        placeholder: "0–100",
        required: true,
        maxlength: 100,
        autocomplete: "off",
      }),
      h("button", "Set %"),
      status.value !== null && button("Clear key", () => clear(status), "quiet"),
    ),
    gateways(status),
  );
}

function shareBar({ path, rule }) {
  const share = { inline: 0, workflow: 100 }[path] ?? (rule === "internal" ? 1 : Number(rule ?? NaN));
  return h(
    "svg.share",
    { "aria-hidden": "true" },
    !Number.isNaN(share) && [
      h("rect.inline", { width: "100%", height: "100%" }),
      h("rect.workflow", { width: `${share}%`, height: "100%" }),
    ],
  );
}

const lately = (paths) =>
  table(
    "numbers",
    ["Last 15 min", "Runs", "Failed", "p50", "p95"],
    Object.entries(paths).map(([path, figures]) =>
      h(
        "tr",
        h("th", { scope: "row" }, pathLabel(path)),
        h("td", count(figures.runs)),
        h("td", percent(failedShare(figures))),
        h("td", duration(figures.duration_p50_ms)),
        h("td", duration(figures.duration_p95_ms)),
      ),
    ),
  );

function gateways({ gateways: views, agreed, key, value }) {
  const rows = views.map((view) =>
    h(
      "tr",
      { key: view.gateway },
      h("td", h("code", view.gateway)),
      h("td", effect(view), " ", h("code.muted", view.source), " ", view.fault && badge("bad", FAULTS[view.fault])),
      h("td.muted", `${span(Math.max(0, fleet.data.now - view.at))} ago`),
    ),
  );
  return h(
    "details",
    h("summary", `What each gateway sees (${views.length}) `, !agreed && badge("warning", "not the same")),
    h("p.muted", h("code", key), ` is ${keyValue(value)}`),
    table("text", ["Gateway", "Sees", "Heard"], rows),
  );
}

const pausesRollout = (surface) =>
  reports.get(surface).data?.rollout?.state === "running" ? " This pauses the rollout." : "";

function kill(surface) {
  confirmChange({
    title: `Send all new ${surface} work inline?`,
    text: `Every gateway follows within a second. Runs in flight carry on.${pausesRollout(surface)}`,
    verb: "Kill",
    danger: true,
    done: `New ${surface} work now goes inline.`,
    act: (note) => call("POST", surfacePath(surface, "kill"), { body: note }),
  });
}

function set(event, status) {
  event.preventDefault();
  const form = event.target;
  const value = form.elements.value.value.trim();
  const { surface } = status;
  confirmChange({
    title: `Set ${surface} to ${keyValue(value)}?`,
    text: `This chooses who takes the workflow path. Now: ${effect(status).toLowerCase()}.${pausesRollout(surface)}`,
    verb: "Set",
    done: `${surface} is set to ${keyValue(value)}.`,
    async act(note) {
      await call("PUT", surfacePath(surface, "override"), { body: { value, ...note } });
      form.reset();
    },
  });
}

function clear({ surface, key }) {
  confirmChange({
    title: `Delete ${key}?`,
    text: `PostHog or the default then decides, which may send everyone to the workflow path.${pausesRollout(surface)}`,
    verb: "Delete",
    danger: true,
    done: `${key} is deleted.`,
    act: (note) => call("DELETE", surfacePath(surface, "override"), { body: note }),
  });
}
