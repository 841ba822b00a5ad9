// Where an agent runs, for the pages that show one.

/** @import {Agent, Runner} from "../types.js" */
import { get, repeat } from "../api.js";
import { h, refill } from "../dom.js";
import { badge, note, state, toast } from "./ui.js";

/** @param {AbortSignal} signal @returns {Promise<Runner[]>} */
export const listRunners = async (signal) => (await get("/api/runners", signal)).runners;

/** @param {string} runner @param {string[]} ids of the agents that are placed on it, and not in its config */
export const unoffered = (runner, ids) =>
  note("bad", `Runs of ${ids.join(", ")} fail: the config on ${runner} has no such agent. Add it there and connect again, or place it elsewhere.`);

/** Names an agent's runner, and keeps its state current until the signal is aborted. @param {Agent} agent @param {AbortSignal} signal */
export function placement({ id, runner: name = "" }, signal) {
  const status = h("span"), warning = h("div", { class: "stack" });
  repeat(2000, signal, async () => {
    const r = (await listRunners(signal)).find((each) => each.name === name);
    refill(status, r ? state(r.state) : badge("not added", "bad"));
    refill(warning, !r ? note("bad", "There is no such runner, so this agent's runs fail.")
      : r.offers && !r.offers.includes(id) ? unoffered(name, [id])
        : r.state !== "connected" && note("wait", `Runs wait until ${name} connects.`));
  }).catch(toast);
  return h("div", { class: "stack placement" }, h("div", { class: "row spread" }, h("span", {}, "On runner ", h("a", { href: "/runners" }, name)), status), warning);
}
