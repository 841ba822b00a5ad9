/** @import {Info, Page, Runner} from "../types.js" */
import { call, listAgents, route } from "../api.js";
import { fill, h, icon, refill } from "../dom.js";
import { moment } from "../format.js";
import { listRunners, unoffered } from "../parts/placement.js";
import { badge, button, card, dialog, empty, explain, facts, field, heading, note, once, state } from "../parts/ui.js";

/** @type {Record<string, [string, string] | undefined>} */
const shares = {
  metadata: ["Shares metadata only", "Progress, cost and outcomes come here. Replies, commands and tool output stay on that machine."],
  full: ["Shares everything", "Replies, commands and tool output come here too, and are stored."],
};

/** What a runner's state means for its runs. @param {Runner} r */
function standing(r) {
  if (r.state === "away") return note("wait", `Away${r.seen_at ? ` since ${moment(r.seen_at)}` : ""}. Its runs wait for it, and fail if it stays away.`);
  if (!r.join_by) return;
  return Date.parse(r.join_by) > Date.now()
    ? note("plain", `It has not joined yet. Its token works until ${moment(r.join_by)}.`)
    : note("wait", "It has not joined, and its token has expired. It needs a new one.");
}

/** The agents that are placed on a runner, then those that it only offers. @param {Runner} r */
function agentsOf(r) {
  const placed = r.agents ?? [], spare = (r.offers ?? []).filter((id) => !placed.includes(id));
  const missing = placed.filter((id) => r.offers && !r.offers.includes(id));
  return h("div", { class: "placed divided" }, h("h3", {}, "Agents"),
    placed.map((id) => h("div", {}, h("a", { href: route`/profile?agent=${id}` }, id),
      missing.includes(id) ? badge("not offered", "bad") : r.offers ? badge("placed and offered", "good") : badge("placed"))),
    spare.map((id) => h("div", {}, h("span", {}, id), badge("offered, not placed"))),
    missing.length > 0 && unoffered(r.name, missing),
    (spare.length > 0 || placed.length === 0) && h("small", {}, placed.length + spare.length === 0 && "None yet. ", "To place an agent here, choose this runner in its settings, or give it ",
      h("code", {}, `runner: ${r.name}`), " in the gateway's config."));
}

/** The command that joins a runner. @param {Info} info @param {string} name @param {string} token */
function instructions(info, name, token) {
  const secure = [location.origin, info.base_url].find((url) => url.startsWith("https:"));
  return card(`Connect ${name}`,
    h("p", {}, "On that machine, list the agents that it hosts in a ", h("code", {}, "reins.yaml"), ", and run this within a day."),
    once("Command", `reins runners connect --url ${secure ?? location.origin} --token ${token} --config reins.yaml`, 3),
    !secure && h("small", {}, "A runner accepts plain HTTP only at a loopback address. From another machine, give ", h("code", {}, "--url"), " the gateway's HTTPS address."));
}

/** @param {Page} page */
export async function show({ root, signal, info, can }) {
  const admin = can("admin"), agents = await listAgents(signal);
  const grid = h("div", { class: "cards" }), rest = h("div", { class: "stack" }), fresh = h("div", { class: "stack" });
  const news = h("div", { class: "stack", role: "status" }), trouble = h("div", { class: "stack", role: "alert" });
  const adder = admin && button([icon("plus"), "Add runner"], add, { class: "primary" });
  /** The runner whose token is on the page. */
  let invited = "";
  const focusNext = () => (fresh.querySelector("textarea") ?? (adder || null))?.focus();

  /** @param {string} name */
  async function invite(name) {
    /** @type {{token: string}} */
    const { token } = await call("POST", "/api/runners", { body: { name } });
    invited = name;
    fill(news);
    fill(fresh, instructions(info, name, token));
    await update();
    focusNext();
  }

  function add() {
    const name = h("input", { placeholder: "laptop", autocomplete: "off", autocapitalize: "none" });
    const asking = dialog("Add a runner", field("Name", name, "Lower-case letters, digits, - and _. Agents are placed on it by this name."), "Create token",
      () => invite(name.value.trim()));
    asking.addEventListener("close", focusNext);
  }

  /** @param {string} name */
  const remove = (name) => dialog(`Remove ${name}?`,
    h("p", {}, "It is cut off at once, and its runs fail. So do new runs of the agents placed on it, until you move them or add it again."), "Remove runner", async () => {
      await call("DELETE", route`/api/runners/${name}`);
      fill(news);
      await update();
    }, true).addEventListener("close", () => document.activeElement === document.body && focusNext());

  /** @param {Runner} r */
  function describe(r) {
    const [share, meaning] = shares[r.share ?? ""] ?? [];
    return card([r.name, state(r.state)], standing(r),
      (r.version || r.platform) && facts(["Version", r.version], ["Platform", r.platform]),
      share && h("p", {}, h("b", {}, share), h("small", { class: "cause" }, meaning)),
      agentsOf(r),
      admin && h("div", { class: "row" },
        r.state === "invited" && button("New token", () => invite(r.name), { "aria-label": `New token for ${r.name}` }),
        button("Remove", () => remove(r.name), { "aria-label": `Remove ${r.name}` })));
  }

  /** A runner that agents name, and the gateway does not have. @param {string} name */
  const absent = (name) => card([name, badge("not added", "bad")],
    note("bad", "There is no such runner, so the runs of these agents fail."),
    agentsOf({ name, state: "", created_at: "", agents: agents.filter((a) => a.runner === name).map((a) => a.id) }),
    admin && h("div", { class: "row" }, button("Add this runner", () => invite(name), { "aria-label": `Add ${name}` })));

  let asked = 0;
  async function update() {
    const mine = ++asked, runners = await listRunners(signal);
    if (mine !== asked) return;
    const named = new Set(agents.flatMap((a) => a.runner ?? [])), awaited = runners.find((r) => r.name === invited);
    for (const r of runners) named.delete(r.name);
    const focused = document.activeElement;
    if (invited && awaited?.state !== "invited") {
      fill(news, awaited && note("good", `${invited} has joined. From now on it connects without the token.`));
      fill(fresh);
      invited = "";
    }
    refill(grid, runners.map(describe), [...named].map(absent));
    refill(rest, !grid.hasChildNodes() && empty("No runners yet",
      ["A runner is another machine, such as a laptop or a build server, that hosts agents beside its own files. It dials this gateway, so it needs no open port. ",
        admin ? "Add one to get the command that connects it." : "An admin can add one."]));
    // A card that has changed is a new element, and the keyboard keeps its place in it.
    if (focused && !focused.isConnected) {
      ([...grid.querySelectorAll("a"), ...grid.querySelectorAll("button")].find((e) => e.textContent === focused.textContent && e.ariaLabel === focused.ariaLabel) ?? (adder || null))?.focus();
    }
    fill(trouble);
  }

  await update();
  grid.classList.add("runners");
  fill(root, heading("Runners", "Other machines that host your agents.", adder), trouble, news, fresh, grid, rest);
  const timer = setInterval(() => document.hidden || update().catch((error) => refill(trouble, note("bad", explain(error)))), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}
