// Is it safe? Everything that says otherwise, worst first.

import { clock, count, failedShare, percent, words } from "./format.js";

const FAILING_SHARE = 0.05;
const FAILING_RUNS = 3;
const ROLLBACK_NEWS_SECONDS = 86_400;

export function findings({ now, surfaces }, reports, alerts, temporal) {
  const found = [];
  const add = (level, surface, text) => found.push({ level, surface, text });

  if (!temporal.reachable) {
    const exposed = surfaces.filter(({ path }) => path !== "inline").map(({ surface }) => surface);
    if (exposed.length) add("bad", "", `Temporal is not answering. Kill ${exposed.join(" and ")} to keep serving.`);
    else add("warning", "", "Temporal is not answering. All new work is inline, so it is still served.");
  }
  for (const status of surfaces) {
    const note = (level, text) => add(level, status.surface, text);
    checkKey(status, note);
    checkReport(status, reports.get(status.surface).data, now, note);
  }
  for (const alert of alerts.filter(({ active, kind }) => active && kind !== "override_invalid")) {
    add(alert.digest ? "warning" : "bad", alert.surface, alert.text);
  }
  return found.sort((a, b) => (b.level === "bad") - (a.level === "bad"));
}

function checkKey({ valid, value, agreed, gateways }, note) {
  if (!valid) note("bad", `The key holds “${value}”, which is not a setting. The last good value stands.`);
  else if (gateways.some(({ fault }) => fault === "override_unreadable")) note("bad", "A gateway cannot read the key.");
  else if (!agreed) note("warning", "The gateways do not all see the same setting.");
}

function checkReport(status, { paths, gates, rollout }, now, note) {
  const inUse = { workflow: status.path !== "inline", inline: status.path !== "workflow" };
  for (const [path, figures] of Object.entries(paths)) {
    const share = failedShare(figures);
    if (share >= FAILING_SHARE && Math.round(share * figures.runs) >= FAILING_RUNS) {
      const text = `${percent(share)} of ${count(figures.runs)} ${path} runs failed in the last 15 minutes.`;
      note(inUse[path] ? "bad" : "warning", inUse[path] ? text : `${text} New work no longer takes that path.`);
    }
  }
  const harmed = gates.filter(({ verdict }) => verdict === "harm").map(({ name }) => words(name).toLowerCase());
  if (harmed.length && inUse.workflow) note("bad", `The workflow path does harm: ${harmed.join(", ")}.`);

  if (rollout?.state === "rolled_back" && !inUse.workflow && now - rollout.stopped_at < ROLLBACK_NEWS_SECONDS) {
    note("warning", `Rolled back at ${clock(rollout.stopped_at)}, and all new work is inline. ${rollout.reason}.`);
  } else if (rollout?.state === "paused" && !rollout.owns_key) {
    const risk = inUse.workflow ? " Harm will not be rolled back." : "";
    note("warning", `The rollout is paused, because an operator changed the key.${risk}`);
  }
}
