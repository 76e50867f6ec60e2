// The open conversation: loading it, sending to it, and following its live turn.
import { Exchange } from "./exchange.js";
import { exchangesOf } from "./history.js";

export class Thread {
  exchanges = [];
  /** What the server had when this last loaded. A change means that another tab has been at work. */
  version = null;
  #client;
  #page;
  #closing = new AbortController();
  #following = null;
  #loads = 0;

  /** `page` has `draw`, `report` and `announce`. */
  constructor(client, id, page) {
    this.id = id;
    this.#client = client;
    this.#page = page;
  }

  get live() {
    return this.exchanges.find((exchange) => exchange.turn);
  }

  close() {
    this.#closing.abort();
    this.#following?.abort();
  }

  async load() {
    const load = ++this.#loads;
    const conversation = await this.#client.conversation(this.id).catch((error) => {
      if (error.status !== 404) throw error;
      return { messages: [] };
    });
    if (load !== this.#loads || this.#closing.signal.aborted) return;
    const { live_run_id: liveRunId, messages } = conversation;
    if (this.live && this.live.runId === liveRunId) return;
    this.#following?.abort();
    this.version = conversation.updated_at ?? null;

    const stored = exchangesOf(messages);
    if (liveRunId && stored.length) stored.at(-1).runId = liveRunId;
    // What this tab saw streamed is richer than what is stored.
    const seen = new Map(this.exchanges.filter((each) => each.outcome.status).map((each) => [each.runId, each]));
    this.exchanges = stored.map((each, at) => (stored[at + 1]?.runId !== each.runId && seen.get(each.runId)) || this.#exchange(each));
    const last = this.exchanges.at(-1);
    if (last && liveRunId) {
      this.#follow(last, (signal) => this.#client.follow(liveRunId, { signal })).catch(this.#page.report);
    } else if (last && !last.outcome.status) {
      // A run's record is kept for less long than its conversation.
      this.#client.status(last.runId).then((status) => this.#page.draw(Object.assign(last, { outcome: status })), () => {});
    }
    this.#page.draw();
  }

  /** Rejects if the message was not accepted. */
  async send(question) {
    const before = this.exchanges;
    const exchange = this.#exchange({ question });
    await this.#replace(before, [...before, exchange], (signal) => this.#client.send(question, { conversationId: this.id, signal }));
  }

  /** The question is sent again, so that even a run that fails with no answer leaves its id in the conversation. */
  async regenerate() {
    const before = this.exchanges;
    const { question, message } = exchangesOf((await this.#client.conversation(this.id)).messages).at(-1);
    if (this.live) return;
    const options = { conversationId: this.id, parentMessageId: message.parent_id };
    const after = [...before.slice(0, -1), this.#exchange({ question })];
    await this.#replace(before, after, (signal) => this.#client.send([message], { ...options, signal }));
  }

  async #replace(before, after, start) {
    const exchange = after.at(-1);
    this.#loads++;
    this.exchanges = after;
    try {
      await this.#follow(exchange, start);
    } catch (error) {
      if (exchange.frames.length) return this.#page.report(error);
      this.exchanges = before;
      this.#page.draw();
      throw error;
    }
  }

  async #follow(exchange, start) {
    this.#following?.abort();
    const { signal } = (this.#following = new AbortController());
    const turn = start(signal);
    Object.assign(exchange, { turn, runId: turn.runId });
    this.version = null;
    this.#page.draw(exchange);
    try {
      for await (const frame of turn) {
        if (frame.event === "start") this.#page.announce();
        if (frame.event === "approval") this.#checkApprovals(exchange).catch(() => {});
        this.#page.draw(exchange);
      }
      exchange.outcome = { ...turn.done, error: turn.error, dispatch_path: turn.dispatchPath };
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      Object.assign(exchange, { turn: null, frames: turn.frames });
      this.#page.draw(exchange);
    }
    this.#page.announce();
  }

  /** A stream that is read again also shows the approvals that were answered before. */
  async #checkApprovals(exchange) {
    const asked = exchange.turn.frames.filter(({ event }) => event === "approval").map(({ data }) => data.id);
    const pending = (await this.#client.status(exchange.runId)).approvals.map(({ id }) => id);
    for (const id of asked) if (!pending.includes(id) && !exchange.verdicts.has(id)) exchange.verdicts.set(id, null);
    this.#page.draw(exchange);
  }

  async #answer(exchange, id, approved) {
    exchange.verdicts.set(id, approved);
    this.#page.draw(exchange);
    try {
      await exchange.turn.approve(id, approved);
    } catch (error) {
      if (error.status === 409) exchange.verdicts.set(id, null);
      else exchange.verdicts.delete(id);
      this.#page.draw(exchange);
      throw error;
    }
  }

  #exchange(fields) {
    return new Exchange(fields, {
      answer: (...choice) => this.#answer(...choice).catch(this.#page.report),
      regenerate: () => this.regenerate().catch(this.#page.report),
    });
  }
}
