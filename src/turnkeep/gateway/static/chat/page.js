// The chat page: signing in, the list of conversations, the composer and the keyboard.
import { el, setChildren } from "./dom.js";
import { Thread } from "./thread.js";
import { newId, Turnkeep } from "./turnkeep.js";

const POLL_MS = 5000;
const PAGE_SIZE = 50;
const TOKEN = `turnkeep-token:${location.pathname}`;
const THEME = "turnkeep-theme";

const $ = (id) => document.getElementById(id);
const client = new Turnkeep({ url: new URL(".", location.href), token: () => localStorage.getItem(TOKEN) });
const otherTabs = new BroadcastChannel(`turnkeep:${location.pathname}`);

let thread = null;
let conversations = [];
let pages = 1;
let problem = null;
let listed = "";
let refreshing = null;
let stuckToEnd = true;
let drawing = false;
const stale = new Set();

function draw(exchange) {
  if (exchange) stale.add(exchange);
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    for (const each of stale) each.draw();
    stale.clear();
    setChildren($("turns"), thread.exchanges.map(({ element }) => element));
    $("welcome").hidden = thread.exchanges.length > 0;
    $("stop").hidden = !thread.live;
    $("send").hidden = isBusy();
    drawList();
    if (stuckToEnd) $("scroller").scrollTop = $("scroller").scrollHeight;
  });
}

const isBusy = () => Boolean(thread.live && !thread.live.waiting);

function drawList() {
  const showing = JSON.stringify([thread.id, conversations.map(({ id, title, live_run_id }) => [id, title, live_run_id])]);
  if (showing === listed) return;
  listed = showing;
  const title = conversations.find(({ id }) => id === thread.id)?.title;
  $("title").textContent = title || "New chat";
  document.title = title ? `${title} · Turnkeep` : "Turnkeep";
  const focused = document.activeElement.closest("#conversations a")?.hash;
  $("conversations").replaceChildren(...conversations.map(drawConversation));
  [...$("conversations").querySelectorAll("a")].find(({ hash }) => hash === focused)?.focus();
  $("older").hidden = conversations.length < pages * PAGE_SIZE;
}

function drawConversation({ id, title, live_run_id: live }) {
  const name = title || "Untitled";
  const open = el("a", { href: `#c=${id}`, title: name, className: live ? "live" : "" }, name);
  open.ariaCurrent = id === thread.id ? "page" : null;
  const erase = el("button", { className: "quiet", ariaLabel: `Delete ${name}` }, "×");
  erase.onclick = async () => {
    if (!confirm(`Delete “${name}”?`)) return;
    await client.erase(id).catch(report);
    if (id === thread.id) location.hash = "";
    announce();
  };
  return el("li", {}, open, erase);
}

function report(error) {
  if (error?.status === 401) {
    $("sign-in-reason").textContent = localStorage.getItem(TOKEN) ? error.message : "";
    if (!$("sign-in").open) $("sign-in").showModal();
    return;
  }
  problem = error;
  $("problem").textContent = error?.message ?? "";
  $("problem").hidden = !error;
}

function announce() {
  otherTabs.postMessage("changed");
  refresh();
}

/** Picks up what other tabs and devices have done. */
function refresh() {
  const current = (refreshing ?? Promise.resolve()).then(catchUp).catch(report);
  refreshing = current;
  current.then(() => refreshing === current && (refreshing = null));
}

async function catchUp() {
  const offsets = Array.from({ length: pages }, (_, page) => page * PAGE_SIZE);
  conversations = (await Promise.all(offsets.map((offset) => client.conversations({ limit: PAGE_SIZE, offset })))).flat();
  if (problem?.code === "unreachable") report(null);
  draw();
  const summary = conversations.find(({ id }) => id === thread.id);
  const erased = !summary && thread.version && conversations.length < pages * PAGE_SIZE;
  if (!thread.live && (erased || (summary && summary.updated_at !== thread.version))) await thread.load();
}

function route() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (fragment.has("token")) {
    localStorage.setItem(TOKEN, fragment.get("token"));
    history.replaceState(null, "", fragment.has("c") ? `#c=${encodeURIComponent(fragment.get("c"))}` : location.pathname + location.search);
    $("sign-in").close();
  }
  thread?.close();
  thread = new Thread(client, fragment.get("c") || newId(), { draw, report, announce });
  stuckToEnd = true;
  report(null);
  showSidebar(false);
  $("message").focus();
  if (fragment.get("c")) thread.load().catch(report);
  draw();
  refresh();
}

async function send() {
  const text = $("message").value;
  if (!text.trim() || isBusy()) return;
  history.replaceState(null, "", `#c=${thread.id}`);
  setDraft("");
  report(null);
  stuckToEnd = true;
  try {
    await thread.send(text);
  } catch (error) {
    setDraft([text, $("message").value].filter(Boolean).join("\n"));
    report(error);
    refresh();
  }
}

function stop() {
  thread.live?.turn.cancel().catch(report);
  $("message").focus();
}

function setDraft(text) {
  $("message").value = text;
  fitDraft();
}

function fitDraft() {
  $("message").style.height = "auto";
  $("message").style.height = `${$("message").scrollHeight}px`;
}

function showSidebar(shown) {
  $("menu").ariaExpanded = String(document.body.classList.toggle("browsing", shown));
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
$("message").oninput = fitDraft;
$("message").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
$("stop").onclick = stop;
$("menu").onclick = () => showSidebar(!document.body.classList.contains("browsing"));
$("new").onclick = () => {
  showSidebar(false);
  $("message").focus();
};
$("older").onclick = () => {
  pages++;
  refresh();
};
$("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) !== system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  applyTheme();
};
$("scroller").onscroll = ({ target }) => {
  stuckToEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 40;
};
$("sign-in").onsubmit = () => {
  localStorage.setItem(TOKEN, $("token").value.trim().replace(/^bearer\s+/i, ""));
  $("token").value = "";
  route();
};
addEventListener("keydown", (event) => {
  if ($("sign-in").open || event.isComposing) return;
  if (event.key === "Escape") stop();
  if (event.altKey && event.code === "KeyN") {
    event.preventDefault();
    $("new").click();
  }
});
addEventListener("hashchange", route);
otherTabs.onmessage = refresh;
document.onvisibilitychange = () => document.hidden || refresh();
setInterval(() => document.hidden || refreshing || $("sign-in").open || refresh(), POLL_MS);

applyTheme();
route();
