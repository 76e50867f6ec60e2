// A client for a Turnkeep gateway. It reconnects, applies `rewind`, refreshes its token, and repeats a request that
// got a 503 under the same run id.
import { createParser } from "../vendor/eventsource-parser/index.js";

const PASSING = [502, 503, 504];
// An idle stream gets a comment every ten seconds, so this much silence is a dead connection.
const SILENCE_MS = 45_000;

export class TurnkeepError extends Error {
  /** `status` is 0 when the gateway could not be reached. */
  constructor(status, { code, message, retryable = false, ...details }) {
    super(message);
    Object.assign(this, { name: "TurnkeepError", status, code, retryable, details });
  }
}

/** Unlike `crypto.randomUUID`, this works on plain HTTP too. */
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class Turnkeep {
  /** `token` is a string, or a function that gives a valid one. `patience` is in seconds. */
  constructor({ url = "", token, credentials, patience = 60 } = {}) {
    Object.assign(this, { url: String(url).replace(/\/+$/, ""), token, credentials, patience });
  }

  /** A turn that starts when it is first iterated. `messages` is a string, or messages in Anthropic's format. */
  send(messages, { conversationId, parentMessageId, context, runId = newId(), signal } = {}) {
    const request = {
      messages: typeof messages === "string" ? [{ role: "user", content: messages }] : messages,
      run_id: runId,
      conversation_id: conversationId,
      parent_message_id: parentMessageId,
      context,
    };
    return new Turn(this, runId, request, signal);
  }

  follow(runId, { signal } = {}) {
    return new Turn(this, runId, null, signal);
  }

  async status(runId) {
    return (await this.request("GET", `/runs/${segment(runId)}`)).json();
  }

  async conversations({ limit = 50, offset = 0 } = {}) {
    return (await (await this.request("GET", `/conversations?limit=${limit}&offset=${offset}`)).json()).conversations;
  }

  async conversation(id) {
    return (await this.request("GET", `/conversations/${segment(id)}`)).json();
  }

  async erase(id) {
    await this.request("DELETE", `/conversations/${segment(id)}`);
  }

  /** A successful response. Every request of this client is safe to repeat. */
  async request(method, path, { body, signal } = {}) {
    const deadline = Date.now() + this.patience * 1000;
    let mayRefresh = typeof this.token === "function";
    for (let pause = 200; ; pause = Math.min(pause * 2, 3000)) {
      const token = typeof this.token === "function" ? await this.token() : this.token;
      const headers = new Headers(method === "POST" ? { "content-type": "application/json" } : {});
      if (token) headers.set("authorization", `Bearer ${token}`);
      const options = { method, headers, body: JSON.stringify(body), credentials: this.credentials, signal };
      const response = await fetch(`${this.url}/api/claude${path}`, options).catch(() => null);
      signal?.throwIfAborted();
      if (response?.ok) return response;

      const error = await errorOf(response);
      if (error.status === 401 && mayRefresh) {
        mayRefresh = false;
        continue;
      }
      const passing = !response || PASSING.includes(error.status) || error.code === "too_many_readers";
      const wait = (Number(response?.headers.get("retry-after")) || 0) * 1000 + pause;
      if (!passing || Date.now() + wait > deadline) throw error;
      await sleep(wait);
    }
  }
}

/** Iterate for each frame `{id, event, data}`, exactly once. Leaving early, or aborting, cancels nothing. */
export class Turn {
  /** Those that still stand: `rewind` has been applied. */
  frames = [];
  dispatchPath = null;
  done = null;
  error = null;
  #client;
  #unsent;
  #signal;
  #connecting;
  #next = 0;

  constructor(client, runId, request, signal) {
    this.runId = runId;
    this.#client = client;
    this.#unsent = request;
    this.#signal = signal;
  }

  get text() {
    return this.frames.map((frame) => (frame.event === "text" ? frame.data.delta : "")).join("");
  }

  async approve(toolCallId, approved = true) {
    try {
      await this.#post(`approvals/${segment(toolCallId)}`, { approved });
    } catch (error) {
      // Our own answer may have arrived, and its reply been lost.
      if (error.details?.verdict !== (approved ? "approved" : "denied")) throw error;
    }
  }

  /** Stop the run and keep its partial answer. The stream then ends with `done`. */
  async cancel() {
    if (this.#unsent) await this.#connecting;
    await this.#post("cancel");
  }

  async *[Symbol.asyncIterator]() {
    while (!this.done) {
      const response = await (this.#connecting = this.#connect());
      if (response.status === 204) return;
      for await (const { id, event, data } of events(response)) {
        yield this.#apply({ id: Number(id), event, data: JSON.parse(data) });
      }
      this.#signal?.throwIfAborted();
      if (!this.done) await sleep(400);
    }
  }

  #post(action, body) {
    return this.#client.request("POST", `/runs/${segment(this.runId)}/${action}`, { body });
  }

  async #connect() {
    const signal = this.#signal;
    const response = await (this.#unsent
      ? this.#client.request("POST", "", { body: this.#unsent, signal })
      : this.#client.request("GET", `/runs/${segment(this.runId)}/stream?start_index=${this.#next}`, { signal }));
    if (response.status !== 204 && !response.headers.get("content-type")?.startsWith("text/event-stream")) {
      throw new TurnkeepError(response.status, { code: "http_error", message: `${response.url} sent no stream.` });
    }
    this.#unsent = null;
    this.dispatchPath = response.headers.get("x-dispatch-path");
    return response;
  }

  #apply(frame) {
    this.#next = frame.id + 1;
    if (frame.event === "rewind") this.frames = this.frames.filter(({ id }) => id <= frame.data.after);
    else this.frames.push(frame);
    if (frame.event === "error") this.error = frame.data;
    if (frame.event === "done") this.done = frame.data;
    return frame;
  }
}

/** A response's events, until it ends, breaks or falls silent. */
async function* events(response) {
  const found = [];
  const parser = createParser({ onEvent: (event) => found.push(event) });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const close = () => reader.cancel().catch(() => {});
  try {
    for (;;) {
      const silence = setTimeout(close, SILENCE_MS);
      const { value, done } = await reader.read().catch(() => ({ done: true }));
      clearTimeout(silence);
      if (done) return;
      parser.feed(value);
      yield* found.splice(0);
    }
  } finally {
    close();
  }
}

async function errorOf(response) {
  if (!response) {
    return new TurnkeepError(0, { code: "unreachable", message: "The gateway is unreachable.", retryable: true });
  }
  const body = await response.json().catch(() => null);
  const fromProxy = { code: "http_error", message: `The server answered ${response.status}.` };
  return new TurnkeepError(response.status, body?.error?.code ? body.error : fromProxy);
}

function segment(id) {
  // A URL drops such a segment, which would turn erasing one conversation into erasing all.
  if (/^\.*$/.test(id)) throw new TypeError(`"${id}" is not an id.`);
  return encodeURIComponent(id);
}

/** For about this long, so that clients that were let go together do not come back together. */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms + Math.random() * 200));
}
