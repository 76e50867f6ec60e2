// The chosen surface's rollout: its stages and its controls.

import { call } from "./api.js";
import { confirmChange, field } from "./confirm.js";
import { byId, h, patch } from "./dom.js";
import { clock, keyValue, span, words } from "./format.js";
import { chosen, fleet, reports, surfacePath } from "./state.js";
import { badge, button, placeholder } from "./widgets.js";

const LEVELS = { running: "busy", paused: "warning", rolled_back: "bad", aborted: "idle", done: "good" };

export function showRollout() {
  const { surface } = chosen;
  const feed = reports.get(surface);
  const rollout = feed.data?.rollout;
  const live = rollout?.state === "running" || rollout?.state === "paused";
  const none = "None yet. A rollout moves users to the workflow path in stages, and turns it off if it does harm.";
  patch(
    byId("rollout"),
    h("header", h("h3", `Rollout of ${surface}`), rollout && badge(LEVELS[rollout.state], words(rollout.state))),
    rollout && stages(rollout, live),
    h("div.notes", !feed.data ? placeholder(feed) : rollout ? notes(rollout, live) : h("p.muted", none)),
    feed.data &&
      h("footer.row", live ? controls(surface, rollout) : button("Start a rollout", () => start(surface), "primary")),
  );
}

function stages(rollout, live) {
  const spent = Math.max(0, (rollout.stopped_at ?? fleet.data.now) - rollout.stage_started_at);
  const items = rollout.stages.map(({ name, seconds }, index) => {
    const passed = index < rollout.index || rollout.state === "done";
    const current = !passed && index === rollout.index;
    const share = passed ? 1 : current ? Math.min(1, spent / (seconds || 1)) : 0;
    return h(
      passed ? "li.passed" : current && !live ? "li.stopped" : "li",
      { "aria-current": current && "step" },
      h("span", name),
      h("svg.share", { "aria-hidden": "true" }, h("rect", { width: `${share * 100}%`, height: "100%" })),
      h("span.muted", passed ? "passed" : current ? `${span(spent)} of ${span(seconds)}` : span(seconds)),
    );
  });
  return h("ol.stages", items);
}

function notes({ state, reason, stopped_at, waiting_for, guarded }, live) {
  const waiting = waiting_for.length ? `Waiting for ${waiting_for.join(", and ")}.` : "Ready for the next stage.";
  return [
    state !== "running" && h("p", `${words(state)} at ${clock(stopped_at)}${reason ? `: ${reason}` : "."}`),
    live && h("p", waiting),
    live && h("p.muted", guarded ? "Harm is rolled back automatically." : "Automatic rollback is not armed."),
  ];
}

function controls(surface, rollout) {
  const next = rollout.stages[rollout.index + 1];
  const control = (verb, text, danger = false) =>
    h(danger ? "button.quiet" : "button", { onclick: () => steer(surface, verb, text, danger) }, verb);
  return [
    rollout.state === "paused"
      ? control("Resume", `The key is set to ${keyValue(rollout.stages[rollout.index].value)}, and the stage goes on.`)
      : control("Pause", "Traffic stays as it is, and the stage does not advance. Harm is still rolled back."),
    rollout.owns_key &&
      control("Promote", next ? `It moves to the ${next.name} stage now, without waiting.` : "It is finished now."),
    control("Abort", "The rollout ends, and all new work goes inline.", true),
  ];
}

function steer(surface, verb, text, danger) {
  const stage = () => reports.get(surface).data.rollout.stage;
  const seen = stage();
  confirmChange({
    title: `${verb} the rollout of ${surface}?`,
    text,
    verb,
    danger,
    done: `The rollout of ${surface} is ${verb.toLowerCase().replace(/e?$/, "ed")}.`,
    act(note) {
      // The gateways advance stages too, and a promotion must not land on top of theirs.
      if (verb === "Promote" && stage() !== seen) throw new Error("The stage has changed meanwhile. Look again.");
      return call("POST", surfacePath(surface, `rollout/${verb.toLowerCase()}`), { body: note });
    },
  });
}

function start(surface) {
  confirmChange({
    title: `Start a rollout of ${surface}?`,
    text: "It takes over the key. During the baseline all work goes inline; a baseline of 0 skips that.",
    fields: [
      field("Stages", { name: "stages", placeholder: "internal, 5, 25, 100" }),
      field("Baseline", { name: "baseline", placeholder: "7d" }),
      field("Each stage", { name: "hold", placeholder: "3d" }),
      field("Bake", { name: "bake", placeholder: "14d" }),
    ],
    verb: "Start",
    done: `The rollout of ${surface} has begun.`,
    act: ({ stages, ...rest }) =>
      call("POST", surfacePath(surface, "rollout/start"), { body: { stages: stages?.match(/[^\s,%]+/g), ...rest } }),
  });
}
