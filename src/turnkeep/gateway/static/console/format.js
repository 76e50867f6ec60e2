// Numbers and times, as people read them. A missing figure is a dash, never a zero.

const known = (format) => (value) => (value == null ? "–" : format(value));
const digits = (value, most) => value.toLocaleString("en", { maximumFractionDigits: most });

export const count = known((value) => digits(value, Math.abs(value) < 10 ? 1 : 0));
export const dollars = known((value) => `$${value.toLocaleString("en", { maximumSignificantDigits: 3 })}`);
export const signed = known((value) => (value <= -0.05 ? "−" : value >= 0.05 ? "+" : "") + Math.abs(value).toFixed(1));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

// One failure in thousands must not round to none.
export const percent = known((share) => {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${digits(share * 100, 1)}%`;
});

export const duration = known((ms) => {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 60_000 ? `${digits(ms / 1000, 1)} s` : span(ms / 1000);
});

export function span(seconds) {
  const [size, unit] = [[86_400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  return `${digits(seconds / size, size > 1 ? 1 : 0)} ${unit}`;
}

export function clock(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const detail = today ? { second: "2-digit" } : { month: "short", day: "numeric" };
  return date.toLocaleString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...detail });
}

export function keyValue(value) {
  if (value == null) return "unset";
  return /^[\d.]+$/.test(value) ? `${value}%` : value;
}

/** Who takes the workflow path, for a surface or for one gateway's view of it. */
export function effect({ path, rule }) {
  if (path === "split") {
    if (rule === null) return "Flagged users on workflow";
    return rule === "internal" ? "Internal users on workflow" : `${rule}% on workflow`;
  }
  return { inline: "All inline", workflow: "All on workflow" }[path] ?? "Unknown";
}

export const failedShare = (figures) => (figures.completion_rate == null ? null : 1 - figures.completion_rate);
