/** @import {Approval, Page} from "../types.js" */
/** @import {Column} from "../parts/ui.js" */
import { call, route } from "../api.js";
import { fill, h } from "../dom.js";
import { brief, literal } from "../format.js";
import { inbox, questions } from "../parts/inbox.js";
import { badge, button, empty, heading, pages, state, toast, when } from "../parts/ui.js";

/** @param {Page} page */
export async function show({ root, signal }) {
  /** @type {Column<Approval>} */
  const action = ["Action", (a) => h(a.run_id ? "a" : "span", { class: "mono", href: a.run_id ? route`/runs/${a.run_id}` : undefined }, brief(literal(a.summary))), "wide"];
  const revoke = (/** @type {Approval} */ a) => () => call("POST", route`/api/approvals/${a.id}/revoke`).then(update);
  const standing = pages("/api/approvals?standing=true", "approvals", [
    action, ["Agent", (a) => a.agent, "minor"], ["By", (a) => a.decided_by, "minor"], ["Standing", (a) => button("Revoke", revoke(a), { class: "chip" }), "figure"],
  ], () => h("small", {}, "None. “Always allow” lets an agent run one exact command again without asking."), signal);
  const history = pages("/api/approvals?", "approvals", [
    action, ["Decision", (a) => (a.standing ? badge("always", "good") : state(a.state))], ["Agent", (a) => a.agent, "minor"],
    ["By", (a) => a.decided_by, "minor"], ["Asked", (a) => when(a.created_at), "figure minor"],
  ], () => h("small", {}, "No agent has asked for anything yet."), signal);
  const calm = empty("Nothing is waiting for you", "When an agent wants to do something that its policy does not allow outright, it waits here. Ask one to run a command to see it.");

  async function update() {
    calm.hidden = inbox.pending.length > 0;
    await Promise.all([standing.refresh(), history.refresh()]);
  }
  inbox.addEventListener("change", () => update().catch((error) => signal.aborted || toast(error)), { signal });
  fill(root, heading("Approvals", "Each is for one exact action. No answer means no."), questions(signal, () => true), calm,
    h("h2", {}, "Always allowed"), standing.element, h("h2", {}, "History"), history.element);
  await update();
}
