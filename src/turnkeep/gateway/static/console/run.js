// One run, in a drawer: its record, its timeline, and a way to cancel it.

import { call, get } from "./api.js";
import { confirmChange } from "./confirm.js";
import { byId, h, patch } from "./dom.js";
import { Feed } from "./feeds.js";
import { count, duration } from "./format.js";
import { button, pathLabel, placeholder, runBadge, time } from "./widgets.js";

const drawer = byId("run");
let name = "";
let withText = false;

const feed = new Feed(2, async () => {
  if (!feed.data && feed.error?.status < 500) throw feed.error; // searching again would find no more
  const known = feed.data;
  const settled = known?.phase === "ended" && known.delivery !== "pending" && "text" in known === withText;
  // Once found, it is asked for by its full name, which takes no search.
  return settled ? known : get("runs/show", { run: known?.ref ?? name, text: withText });
});

export const openedRun = () => feed.data;

export function openRun(pasted) {
  name = pasted;
  withText = false;
  feed.start();
  showRun(true);
  if (!drawer.open) drawer.showModal();
}

drawer.onclose = () => drawer.open || feed.stop();
drawer.onclick = (event) => {
  if (event.target === drawer) drawer.close(); // the backdrop
};

export function showRun(opening = false) {
  if (!(drawer.open || opening)) return;
  const run = feed.data;
  patch(
    drawer,
    h(
      "article",
      h("header", h("h2", h("bdi", run?.run_id ?? name)), run && runBadge(run), button("Close", () => drawer.close())),
      run && feed.stale && h("p.problem", { key: "stale" }, `Out of date. ${feed.error?.message ?? ""}`),
      run ? [facts(run), actions(run), timeline(run)] : (candidates(feed.error?.candidates) ?? placeholder(feed)),
    ),
  );
}

const candidates = (runs) =>
  runs && [
    h("p", "Several runs have this id. Which one?"),
    h("ul.choices", runs.map((run) => h("li.row", button(run.ref, () => openRun(run.ref), "link"), runBadge(run)))),
  ];

function facts(run) {
  const { output_tokens: output, ...inputs } = run.usage;
  const input = Object.values(inputs).reduce((sum, tokens) => sum + tokens);
  const known = {
    Error: run.error && [h("code", run.error.code), ` ${run.error.message}`],
    Surface: run.surface,
    Job: run.job_id,
    User: run.user_id,
    Conversation: run.conversation_id,
    Path: [pathLabel(run.dispatch_path), " ", h("code.muted", run.dispatch_source)],
    Started: time(run.created_at),
    Took: [duration(run.duration_ms), run.first_token_ms !== null && `, first token in ${duration(run.first_token_ms)}`],
    Model: run.model,
    Tokens: `${count(input)} in, ${count(output)} out`,
    Workflow: run.workflow && h("code", run.workflow.id),
  };
  return h("dl", Object.entries(known).map(([label, value]) => value && [h("dt", label), h("dd", value)]));
}

function actions(run) {
  const url = run.workflow?.url;
  const onclick = () => {
    withText = !withText;
    feed.refresh();
  };
  return h(
    "div.row",
    h("button", { onclick }, withText ? "Hide message text" : "Show message text"),
    url && h("a.button", { href: url, target: "_blank", rel: "noreferrer" }, "Open in Temporal ↗"),
    ["running", "waiting"].includes(run.status) && button("Cancel run", () => cancel(run), "danger"),
  );
}

const quoted = (text) => h("pre", { dir: "auto" }, text.replace(/^\n+/, ""));

function timeline(run) {
  const entry = ({ summary, level = "info", at, content, rewound }) =>
    h(
      rewound ? `li.${level}.rewound` : `li.${level}`,
      h("span.when.muted", at && `+${duration((at - run.created_at) * 1000)}`),
      h("div", h("p", summary, rewound && " (rewound)"), withText && content && quoted(content)),
    );
  const told = withText && "text" in run;
  const prompt = told && { summary: run.prompt ? "Prompt" : "The prompt is no longer stored", content: run.prompt };
  const streamed = run.timeline.some(({ kind }) => kind === "text");
  const answer = told && run.text && !streamed && { summary: "Answer", content: run.text };
  return h("ol.timeline", { "aria-label": "Timeline" }, [prompt, ...run.timeline, answer].filter(Boolean).map(entry));
}

function cancel(run) {
  confirmChange({
    title: "Cancel this run?",
    text: `${run.ref} stops at once and keeps its partial answer. This cannot be undone.`,
    verb: "Cancel run",
    danger: true,
    audited: false,
    done: "The run is cancelled.",
    async act() {
      const { changed, status } = await call("POST", "runs/cancel", { query: { run: run.ref } });
      if (!changed) throw new Error(`It had already ended as ${status}.`);
    },
  });
}
