// Data that is read again and again, and knows how old it is.

const GRACE_MS = 6000;
const running = new Set();

export const changes = new EventTarget();
export const changed = () => changes.dispatchEvent(new Event("change"));

export class Feed {
  data = null;
  error = null;
  /** When it was last read, or else when it was first asked for. */
  at = 0;
  #turn = 0;
  #timer;

  constructor(seconds, load) {
    this.everyMs = seconds * 1000;
    this.load = load;
  }

  get stale() {
    return running.has(this) && (this.error !== null || Date.now() - this.at > this.everyMs + GRACE_MS);
  }

  /** Begin afresh, because the question has changed. */
  start() {
    this.stop();
    running.add(this);
    this.at = Date.now();
    this.refresh();
    changed();
    return this;
  }

  stop() {
    running.delete(this);
    clearTimeout(this.#timer);
    this.#turn += 1;
    this.data = this.error = null;
  }

  async refresh() {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    const outcome = await this.load().then(
      (data) => ({ data, error: null, at: Date.now() }),
      (error) => ({ error }),
    );
    if (turn !== this.#turn) return; // a slow answer must not overwrite a newer one
    Object.assign(this, outcome);
    this.#timer = setTimeout(() => this.refresh(), this.error ? Math.min(this.everyMs, 3000) : this.everyMs);
    changed();
  }
}

export const refreshAll = () => running.forEach((feed) => feed.refresh());
export const stopAll = () => running.forEach((feed) => feed.stop());
