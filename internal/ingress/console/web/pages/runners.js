/** @import {Info, Page, Runner} from "../types.js" */
import { call, listAgents, route } from "../api.js";
import { h, icon, patchChildren, setChildren } from "../dom.js";
import { dateTime } from "../format.js";
import { listRunners, notOfferedNote } from "../components/placement.js";
import { badge, button, card, detailList, dialog, emptyState, errorText, field, heading, note, oneTimeSecret, stateBadge } from "../components/ui.js";

/** @type {Record<string, [string, string] | undefined>} */
const shares = {
  metadata: ["Shares metadata only", "Progress, cost and outcomes come here. Replies, commands and tool output stay on that machine."],
  full: ["Shares everything", "Replies, commands and tool output come here too, and are stored."],
};

/** Returns a note on what a runner's state means for its runs. @param {Runner} r */
function stateNote(r) {
  if (r.state === "away") return note("wait",
    `Away${r.seen_at ? ` since ${dateTime(r.seen_at)}` : ""}. Its runs wait for it, and fail if it stays away.`);
  if (!r.join_by) return;
  return Date.parse(r.join_by) > Date.now()
    ? note("plain", `It has not joined yet. Its token works until ${dateTime(r.join_by)}.`)
    : note("wait", "It has not joined, and its token has expired. It needs a new one.");
}

/** Lists the agents that are placed on a runner, then the agents that it only offers. @param {Runner} r */
function agentsOf(r) {
  const placed = r.agents ?? [];
  const unplaced = (r.offers ?? []).filter((id) => !placed.includes(id));
  const missing = placed.filter((id) => r.offers && !r.offers.includes(id));
  return h("div", { class: "placed divided" }, h("h3", {}, "Agents"),
    placed.map((id) => h("div", {}, h("a", { href: route`/profile?agent=${id}` }, id),
      missing.includes(id) ? badge("not offered", "bad") : r.offers ? badge("placed and offered", "good") : badge("placed"))),
    unplaced.map((id) => h("div", {}, h("span", {}, id), badge("offered, not placed"))),
    missing.length > 0 && notOfferedNote(r.name, missing),
    (unplaced.length > 0 || placed.length === 0) && h("small", {}, placed.length + unplaced.length === 0 && "None yet. ",
      "To place an agent here, choose this runner in its settings, or give it ",
      h("code", {}, `runner: ${r.name}`), " in the gateway's config."));
}

/** Returns a card with the command that connects a runner. @param {Info} info @param {string} name @param {string} token */
function connectCard(info, name, token) {
  const secure = [location.origin, info.base_url].find((url) => url.startsWith("https:"));
  return card(`Connect ${name}`,
    h("p", {}, "On that machine, list the agents that it hosts in a ", h("code", {}, "reins.yaml"), ", and run this within a day."),
    oneTimeSecret("Command", `reins runners connect --url ${secure ?? location.origin} --token ${token} --config reins.yaml`, 3),
    !secure && h("small", {}, "A runner accepts plain HTTP only at a loopback address. From another machine, give ",
      h("code", {}, "--url"), " the gateway's HTTPS address."));
}

/** @param {Page} page */
export async function show({ root, signal, info, can }) {
  const admin = can("admin");
  const agents = await listAgents(signal);
  const grid = h("div", { class: "cards" });
  const footer = h("div", { class: "stack" });
  const commandBox = h("div", { class: "stack" });
  const statusBox = h("div", { class: "stack", role: "status" });
  const errorBox = h("div", { class: "stack", role: "alert" });
  const addButton = admin && button([icon("plus"), "Add runner"], add, { class: "primary" });
  /** The runner whose token is on the page. */
  let invited = "";
  const focusNext = () => (commandBox.querySelector("textarea") ?? (addButton || null))?.focus();

  /** @param {string} name */
  async function invite(name) {
    /** @type {{token: string}} */
    const { token } = await call("POST", "/api/runners", { body: { name } });
    invited = name;
    setChildren(statusBox);
    setChildren(commandBox, connectCard(info, name, token));
    await update();
    focusNext();
  }

  function add() {
    const name = h("input", { placeholder: "laptop", autocomplete: "off", autocapitalize: "none" });
    const nameDialog = dialog("Add a runner",
      field("Name", name, "Lower-case letters, digits, - and _. Agents are placed on it by this name."), "Create token",
      () => invite(name.value.trim()));
    nameDialog.addEventListener("close", focusNext);
  }

  /** @param {string} name */
  const remove = (name) => dialog(`Remove ${name}?`,
    h("p", {}, "It is cut off at once, and its runs fail. So do new runs of the agents placed on it, until you move them or add it again."),
    "Remove runner", async () => {
      await call("DELETE", route`/api/runners/${name}`);
      setChildren(statusBox);
      await update();
    }, true).addEventListener("close", () => document.activeElement === document.body && focusNext());

  /** @param {Runner} r */
  function runnerCard(r) {
    const [share, meaning] = shares[r.share ?? ""] ?? [];
    return card([r.name, stateBadge(r.state)], stateNote(r),
      (r.version || r.platform) && detailList(["Version", r.version], ["Platform", r.platform]),
      share && h("p", {}, h("b", {}, share), h("small", { class: "cause" }, meaning)),
      agentsOf(r),
      admin && h("div", { class: "row" },
        r.state === "invited" && button("New token", () => invite(r.name), { "aria-label": `New token for ${r.name}` }),
        button("Remove", () => remove(r.name), { "aria-label": `Remove ${r.name}` })));
  }

  /** Returns a card for a runner that agents name but that has not been added. @param {string} name */
  const missingRunnerCard = (name) => card([name, badge("not added", "bad")],
    note("bad", "There is no such runner, so the runs of these agents fail."),
    agentsOf({ name, state: "", created_at: "", agents: agents.filter((a) => a.runner === name).map((a) => a.id) }),
    admin && h("div", { class: "row" }, button("Add this runner", () => invite(name), { "aria-label": `Add ${name}` })));

  let latestRequest = 0;
  async function update() {
    const requestId = ++latestRequest;
    const runners = await listRunners(signal);
    if (requestId !== latestRequest) return;
    const named = new Set(agents.flatMap((a) => a.runner ?? []));
    const awaited = runners.find((r) => r.name === invited);
    for (const r of runners) named.delete(r.name);
    const focused = document.activeElement;
    if (invited && awaited?.state !== "invited") {
      setChildren(statusBox, awaited && note("good", `${invited} has joined. From now on it connects without the token.`));
      setChildren(commandBox);
      invited = "";
    }
    patchChildren(grid, runners.map(runnerCard), [...named].map(missingRunnerCard));
    patchChildren(footer, !grid.hasChildNodes() && emptyState("No runners yet",
      ["A runner is another machine, such as a laptop or a build server, that hosts agents beside its own files. ",
        "It dials this gateway, so it needs no open port. ",
        admin ? "Add one to get the command that connects it." : "An admin can add one."]));
    // A changed card is a new element, so move the keyboard focus to the matching control in the new card.
    if (focused && !focused.isConnected) {
      const controls = [...grid.querySelectorAll("a"), ...grid.querySelectorAll("button")];
      const match = controls.find((e) => e.textContent === focused.textContent && e.ariaLabel === focused.ariaLabel);
      (match ?? (addButton || null))?.focus();
    }
    setChildren(errorBox);
  }

  await update();
  grid.classList.add("runners");
  setChildren(root, heading("Runners", "Other machines that host your agents.", addButton), errorBox, statusBox, commandBox, grid, footer);
  const timer = setInterval(() => document.hidden || update().catch((error) => patchChildren(errorBox, note("bad", errorText(error)))), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}
