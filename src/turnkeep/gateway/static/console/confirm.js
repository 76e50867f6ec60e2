// Every change is confirmed here, with a name and a reason for the audit trail.

import { byId, h, patch } from "./dom.js";
import { refreshAll } from "./feeds.js";
import { fleet } from "./state.js";
import { button } from "./widgets.js";

const NAME = "turnkeep-operator-name";
const TOAST_MS = 6000;
let toastTimer;

export const field = (label, attributes) => h("label", label, h("input", { autocomplete: "off", ...attributes }));

/** `act` gets the filled-in fields. If it fails, the dialog stays open with the cause and with what was typed. */
export function confirmChange({ title, text, verb, done, act, danger = false, audited = true, fields = [] }) {
  const dialog = byId("confirm");
  const problem = h("p.problem", { role: "alert" });
  const go = h(danger ? "button.danger" : "button.primary", verb);

  async function onsubmit(event) {
    event.preventDefault();
    if (go.ariaDisabled) return;
    go.ariaDisabled = "true";
    const entries = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    const typed = Object.fromEntries(entries.filter(([, value]) => value));
    if (audited) localStorage.setItem(NAME, typed.actor ?? "");
    try {
      await act(typed);
      if (go.isConnected) dialog.close();
      toast(done);
    } catch (error) {
      patch(problem, error.message);
      if (!(dialog.open && go.isConnected)) toast(`${verb} failed. ${error.message}`);
    }
    go.ariaDisabled = null;
    refreshAll();
  }

  const note = audited && [
    field("Reason (optional)", { name: "reason", maxlength: 500 }),
    field("Your name (optional)", { name: "actor", maxlength: 100, value: localStorage.getItem(NAME) }),
  ];
  dialog.replaceChildren(
    h(
      "form",
      { onsubmit },
      h("div", h("p.muted", fleet.data?.deployment), h("h2", { id: "confirm-title" }, title)),
      h("p", text),
      fields.length > 0 && h("div.fields", fields),
      note,
      problem,
      h("div.row.end", button("Back", () => dialog.close()), go),
    ),
  );
  dialog.showModal();
}

function toast(text) {
  patch(byId("toast"), h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(byId("toast")), TOAST_MS);
}
