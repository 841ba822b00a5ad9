// Shows which runner an agent is placed on.

/** @import {Agent, Runner} from "../types.js" */
import { get, poll } from "../api.js";
import { h, patchChildren } from "../dom.js";
import { badge, note, stateBadge, toast } from "./ui.js";

/** @param {AbortSignal} signal @returns {Promise<Runner[]>} */
export const listRunners = async (signal) => (await get("/api/runners", signal)).runners;

/** @param {string} runner @param {string[]} ids of the agents that are placed on it, and not in its config */
export const notOfferedNote = (runner, ids) =>
  note("bad", `Runs of ${ids.join(", ")} fail: the config on ${runner} has no such agent. Add it there and connect again, or place it elsewhere.`);

/** Names an agent's runner, and keeps its state current until the signal is aborted. @param {Agent} agent @param {AbortSignal} signal */
export function placement({ id, runner: name = "" }, signal) {
  const status = h("span");
  const warning = h("div", { class: "stack" });
  poll(2000, signal, async () => {
    const r = (await listRunners(signal)).find((each) => each.name === name);
    patchChildren(status, r ? stateBadge(r.state) : badge("not added", "bad"));
    patchChildren(warning, !r ? note("bad", "There is no such runner, so this agent's runs fail.")
      : r.offers && !r.offers.includes(id) ? notOfferedNote(name, [id])
        : r.state !== "connected" && note("wait", `Runs wait until ${name} connects.`));
  }).catch(toast);
  return h("div", { class: "stack placement" },
    h("div", { class: "row spread" }, h("span", {}, "On runner ", h("a", { href: "/runners" }, name)), status), warning);
}
