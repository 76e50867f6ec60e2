// One question and its answer, on the page.
import { el, setChildren } from "./dom.js";
import { drawPart } from "./draw.js";
import { partsOf } from "./parts.js";

const PATHS = {
  workflow: "Ran as a Temporal workflow, which survives a crash.",
  inline: "Ran inside the gateway.",
};
const STOPS = {
  cancelled: "Stopped",
  superseded: "Stopped by a new message",
  max_tokens: "Cut off at the token limit",
  model_context_window_exceeded: "Cut off at the context limit",
  max_steps: "Stopped at the step limit",
  token_budget: "Stopped at the token budget",
  refusal: "The model declined",
};

export class Exchange {
  /** The turn that is being followed, if it is live. */
  turn = null;
  /** The run's status, path, usage and error, as far as they are known. */
  outcome = {};
  verdicts = new Map();
  #drawn = new Map();
  #parts = el("div", { className: "parts" });
  #facts = el("span", { className: "facts" });

  constructor({ question, runId, frames = [] }, { answer, regenerate }) {
    Object.assign(this, { question, runId, frames, answer });
    const again = el("button", { className: "quiet regenerate", onclick: regenerate }, "Regenerate");
    const footer = el("div", { className: "about" }, this.#facts, again);
    const asked = el("p", { className: "question", dir: "auto" }, question);
    this.element = el("article", {}, asked, this.#parts, footer);
    this.draw();
  }

  /** Whether the run has stopped to ask the user. */
  get waiting() {
    const asked = this.turn?.frames.at(-1)?.event === "approval";
    return asked && this.turn.frames.some(({ event, data }) => event === "approval" && this.#undecided(data.id));
  }

  #undecided(id) {
    return !this.verdicts.has(id) && !this.turn.frames.some(({ event, data }) => event === "tool_result" && data.id === id);
  }

  draw() {
    const { turn, outcome, waiting } = this;
    const parts = partsOf(turn?.frames ?? this.frames);
    for (const part of parts) if (part.kind === "tool") part.state = this.#stateOf(part, waiting);
    if (outcome.error) parts.push({ key: "error", kind: "error", text: outcome.error.message });
    const drawn = new Map(parts.map((part) => [part.key, this.#redraw(part)]));
    this.#drawn = drawn;
    setChildren(this.#parts, [...drawn.values()].map(({ element }) => element));

    this.element.className = turn ? "live" : "";
    this.element.ariaBusy = String(Boolean(turn) && !waiting);
    const path = turn?.dispatchPath ?? outcome.dispatch_path;
    const facts = [
      path && el("span", { className: `badge ${path}`, title: PATHS[path] }, path),
      turn && el("span", { className: waiting ? "" : "working" }, waiting ? "Waiting for you" : "Working"),
      STOPS[outcome.stop_reason] && el("span", {}, STOPS[outcome.stop_reason]),
      outcome.usage?.output_tokens > 0 && el("span", {}, `${outcome.usage.output_tokens.toLocaleString()} tokens out`),
    ].filter(Boolean);
    if (facts.map((fact) => fact.textContent).join("") !== this.#facts.textContent) this.#facts.replaceChildren(...facts);
  }

  #stateOf({ id, state }, waiting) {
    if (this.verdicts.get(id) === false) return "denied";
    if (state === "done" || state === "failed") return state;
    if (!this.turn) return "unfinished";
    if (state === "asking" && !this.verdicts.has(id)) return state;
    return waiting ? "queued" : "running";
  }

  #redraw(part) {
    const before = this.#drawn.get(part.key);
    const content = JSON.stringify(part);
    if (before?.content === content) return before;
    if (part.kind === "thinking" && before?.element.className === "thinking") {
      // In place, so that it can be opened while it grows.
      before.element.lastChild.textContent = part.text;
      return { content, element: before.element };
    }
    const element = drawPart(part, (id, approved) => this.answer(this, id, approved));
    if (before?.element.open) element.open = true;
    return { content, element };
  }
}
