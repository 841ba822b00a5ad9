// The approvals that wait for a person, kept up to date for every page that shows them.

/** @import {Approval} from "../types.js" */
import { call, get, repeat, route, stream } from "../api.js";
import { fill, h } from "../dom.js";
import { literal } from "../format.js";
import { badge, button, toast, when } from "./ui.js";

class Inbox extends EventTarget {
  /** The oldest first. @type {Approval[]} */
  pending = [];
  #asked = 0;

  async refresh() {
    const mine = ++this.#asked;
    /** @type {{approvals: Approval[]}} */
    const { approvals } = await get("/api/approvals?state=pending&limit=500");
    if (mine !== this.#asked) return;
    this.pending = approvals.reverse();
    this.dispatchEvent(new Event("change"));
  }

  /** A browser allows a site few connections, so a hidden tab gives up its stream and only looks now and then. */
  watch() {
    const refresh = () => this.refresh().catch(() => undefined); // the stream's next opening tries again
    let watching = new AbortController();
    const start = () => {
      watching.abort();
      const { signal } = (watching = new AbortController());
      if (!document.hidden) repeat(1000, signal, () => stream("/api/approval-events", { signal }, refresh, refresh)).catch(toast);
    };
    document.addEventListener("visibilitychange", start);
    setInterval(() => document.hidden && refresh(), 15_000);
    start();
  }
}

export const inbox = new Inbox();

/** @type {Record<string, string | undefined>} */
const wishes = { RUN_SHELL_FREEFORM: "run a command", APPLY_PATCH: "change a file", READ_FILE: "read a file", FETCH_URL: "fetch a page", OPEN_PR: "open a pull request" };

/** @param {Approval} a */
function question(a) {
  const shownAt = Date.now();
  const decide = (/** @type {string} */ decision, always = false) => async () => {
    // A click that was meant for whatever stood here a moment ago is no answer.
    if (Date.now() - shownAt < 400) return;
    await call("POST", route`/api/approvals/${a.id}`, { body: { decision, always } }).finally(() => inbox.refresh());
  };
  return h("section", { class: "card question", "data-id": a.id },
    h("div", { class: "row spread" }, h("h2", {}, `${a.agent || "A client"} asks to ${wishes[a.action] ?? a.action}${a.runner ? ` on ${a.runner}` : ""}`), badge(a.action, "wait")),
    // No part of a command may be out of sight above the buttons.
    h("pre", { tabindex: 0, class: a.action === "RUN_SHELL_FREEFORM" && "whole" }, literal(a.summary)),
    h("div", { class: "row spread" },
      h("div", { class: "row" },
        button("Approve", decide("approved"), { class: "primary" }),
        button("Deny", decide("denied")),
        a.grantable && button("Always allow this command", decide("approved", true), { class: "quiet" })),
      h("small", {}, "Asked ", when(a.created_at), `. Expires at ${new Date(a.expires_at).toLocaleTimeString(undefined, { timeStyle: "short" })}`,
        a.run_id && [" · ", h("a", { href: route`/runs/${a.run_id}` }, "Run")])));
}

/**
 * Shows the pending approvals that match, until the signal is aborted. One that is on
 * the page stays as it is, and new ones come after it.
 * @param {AbortSignal} signal @param {(approval: Approval) => boolean} matches
 */
export function questions(signal, matches) {
  const element = h("div", { class: "stack", "aria-live": "polite" });
  const update = () => {
    const wanted = inbox.pending.filter(matches);
    const shown = [...element.children].map((child) => child.getAttribute("data-id"));
    if (shown.some((id) => !wanted.some((a) => a.id === id))) fill(element, wanted.map(question));
    else element.append(...wanted.filter((a) => !shown.includes(a.id)).map(question));
  };
  inbox.addEventListener("change", update, { signal });
  update();
  return element;
}
