// Signs in, and redraws the page when anything changes.

import { session, takeTokenFromAddress } from "./api.js";
import { byId, patch } from "./dom.js";
import { changed, changes, refreshAll, stopAll } from "./feeds.js";
import { showFigures } from "./figures.js";
import { showGates } from "./gates.js";
import { showLogs } from "./logs.js";
import { showPlots } from "./plots.js";
import { showRollout } from "./rollout.js";
import { showRun } from "./run.js";
import { showRuns, startRuns } from "./runs.js";
import { WINDOWS, choose, chosen, fleet, followSurfaces, reports, startFeeds } from "./state.js";
import { showSurfaces } from "./surfaces.js";
import { showVerdict } from "./verdict.js";
import { segments } from "./widgets.js";

const signIn = byId("sign-in");
let drawing = null;

function draw() {
  drawing = null;
  if (!session.token) return;
  if (fleet.data) followSurfaces();
  showVerdict();
  byId("console").classList.toggle("is-empty", !fleet.data);
  if (!fleet.data) return;
  const surfaces = [...reports.keys()];
  patch(byId("surface-choice"), segments("surface", surfaces, chosen.surface, (surface) => choose({ surface })));
  patch(byId("window-choice"), segments("window", WINDOWS, chosen.window, (window) => choose({ window })));
  for (const show of [showSurfaces, showRollout, showGates, showPlots, showFigures, showLogs, showRun, showRuns]) show();
}

function enter(problem = "") {
  const signedIn = Boolean(session.token);
  stopAll();
  signIn.hidden = signedIn;
  byId("console").hidden = byId("sign-out").hidden = !signedIn;
  patch(signIn.querySelector(".problem"), problem);
  for (const id of ["about", "freshness", "verdict", "surface-choice", "runs"]) patch(byId(id));
  if (signedIn) {
    startFeeds();
    startRuns();
    return;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.title = "Turnkeep console";
  signIn.elements.token.focus();
}

session.onRefused = () => {
  session.forget();
  enter("The gateway refused that token.");
};
signIn.onsubmit = (event) => {
  event.preventDefault();
  session.keep(signIn.elements.token.value);
  signIn.reset();
  enter();
};
byId("sign-out").onclick = () => {
  session.forget();
  location.reload(); // leaves no data in the page
};

changes.addEventListener("change", () => (drawing ??= setTimeout(draw)));
addEventListener("hashchange", () => takeTokenFromAddress() && enter());
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
// Data goes stale when nothing happens, which no event reports.
setInterval(changed, 1000);

takeTokenFromAddress();
enter();
