/** @import {Channel, Delivery, Login, Page, Pairing} from "../types.js" */
import { call, get, route } from "../api.js";
import { fill, h, refill, svg } from "../dom.js";
import { brief, count } from "../format.js";
import { badge, button, card, dialog, empty, explain, facts, heading, note, pages, state, when } from "../parts/ui.js";

/** @type {Record<string, string>} */
const labels = { whatsapp: "WhatsApp", telegram: "Telegram", discord: "Discord", slack: "Slack", signal: "Signal", imessage: "iMessage", msteams: "Microsoft Teams" };

/** @param {string[]} rows */
function qrCode(rows) {
  const size = rows.length + 8; // a scanner needs the margin
  const d = rows.flatMap((row, y) => [...row.matchAll(/1+/g)].map((m) => `M${m.index + 4} ${y + 4}h${m[0].length}v1h-${m[0].length}z`)).join("");
  return svg("svg", { class: "qr", viewBox: `0 0 ${size} ${size}`, role: "img", "aria-label": "QR code" }, svg("path", { d }));
}

/** @param {Login} login */
const scan = (login) => login.qr
  ? [qrCode(login.qr), h("small", { class: "caption" }, "On the phone, open Settings, Linked devices, Link a device, and scan this.")]
  : h("p", { class: "working" }, "Getting a code");

/** @param {Channel} c */
const describeAccount = (c) => facts(
  ["Account", c.account_name], ["Id", c.account_id && h("span", { class: "mono" }, c.account_id)], ["Agent", h("a", { href: route`/profile?agent=${c.agent ?? ""}` }, c.agent)],
  ["Last received", c.last_received_at && when(c.last_received_at)], ["Last sent", c.last_sent_at && when(c.last_sent_at)],
  ["Waiting to be sent", c.pending > 0 && count(c.pending)], ["Failed", c.failed > 0 && count(c.failed)]);

/** @param {Page} page */
export async function show({ root, signal, can }) {
  const admin = can("admin"), grid = h("div", { class: "cards" }), rest = h("div", { class: "stack" }), trouble = h("div", { class: "stack" });
  /** @param {string} method @param {string} path */
  const act = (method, path) => () => call(method, path).then(update);

  /** @param {Channel} c */
  async function describe(c) {
    const path = route`/api/channels/${c.name}/login`;
    /** @type {Login | undefined} */
    const login = admin && c.linkable && c.state !== "connected" ? await get(path, signal) : undefined;
    const waiting = login?.state === "waiting";
    const unlink = () => dialog(`Unlink ${labels[c.name]}?`, h("p", {}, "Nothing is received or sent until an account is linked again."), "Unlink", act("DELETE", path), true);
    return card([labels[c.name], state(c.state)],
      // The button below takes the place of the command that the cause names.
      c.error && !waiting && note(c.state === "disconnected" ? "bad" : "wait", c.error.replace(/: run `reins channels login \w+`$/, "")),
      login?.error && note("bad", explain(login.error)),
      waiting ? scan(login) : describeAccount(c),
      c.ignored.length > 0 && h("div", { class: "ignored divided" }, h("small", {}, "Ignored since the start, with the latest id"),
        c.ignored.map((i) => h("div", {}, h("span", {}, explain(i.reason)), h("b", {}, count(i.count)), h("small", { class: "mono" }, i.last)))),
      admin && c.linkable && !waiting && h("div", { class: "row" },
        c.state === "unlinked" ? button("Link an account", act("POST", path), { class: "primary" }) : button("Unlink", unlink)));
  }

  const pairings = pages("/api/pairings?", "pairings", [
    // A name proves nothing, so the id and the code stay in view at any width.
    ["Person", (/** @type {Pairing} */ p) => [p.name || "No name", h("small", { class: "cause" }, `${labels[p.channel]} ${p.person}`)], "wide"],
    ["Code", (p) => h("code", {}, p.code)], ["Asked", (p) => when(p.created_at), "figure minor"],
    ["Access", (p) => h("span", { class: "row tight end" }, p.admitted ? badge("admitted", "good") : admin && button("Admit", act("POST", route`/api/pairings/${p.code}`), { class: "chip" }),
      admin && button(p.admitted ? "Remove" : "Drop", act("DELETE", route`/api/pairings/${p.code}`), { class: "chip" })), "figure"],
  ], () => h("small", { class: "none" }, "No stranger has asked to talk. Whoever is admitted here is a guest, with no tools."), signal);

  /** @param {Delivery} d */
  async function retry(d) {
    /** @type {Delivery} */
    const now = await call("POST", route`/api/deliveries/${d.id}/retry`);
    await update();
    if (now.state === "failed") throw new Error(`it failed again: ${now.error}`);
  }

  const deliveries = pages("/api/deliveries?state=unsent", "deliveries", [
    ["Message", (/** @type {Delivery} */ d) => [
      h(d.run_id ? "a" : "span", { href: d.run_id ? route`/runs/${d.run_id}` : undefined }, brief(d.preview || d.files?.[0].name)),
      h("small", { class: "cause" }, `${labels[d.channel]} ${d.to}${d.error ? ` · ${d.error}` : ""}`)], "wide"],
    ["State", (d) => state(d.state)], ["Written", (d) => when(d.created_at), "figure minor"],
    ["Action", (d) => d.state !== "pending" && h("span", { class: "row tight end" }, can("run") && button("Retry", () => retry(d), { class: "chip" }),
      admin && button("Discard", act("DELETE", route`/api/deliveries/${d.id}`), { class: "chip" })), "figure"],
  ], () => h("small", { class: "none" }, "Every message has arrived."), signal);

  async function update() {
    /** @type {{channels: Channel[]}} */
    const { channels } = await get("/api/channels", signal);
    const on = channels.filter((c) => c.state !== "off"), off = channels.filter((c) => c.state === "off").map((c) => labels[c.name]);
    refill(grid, await Promise.all(on.map(describe)));
    refill(rest, on.length > 0 ? off.length > 0 && h("small", {}, `Not configured: ${off.join(", ")}.`)
      : empty("No chat is connected", "Add a channel to reins.yaml and start the gateway again. For Telegram, that is a token from @BotFather and your own id:",
        h("pre", {}, 'channels:\n  telegram: {token: "${TG_TOKEN}", owner: "123456789"}')));
    await Promise.all([pairings.refresh(), deliveries.refresh()]);
    fill(trouble);
  }

  await update();
  fill(root, heading("Channels", "Where people chat with your agents."), trouble, grid, rest,
    h("h2", {}, "Pairing"), pairings.element, h("h2", {}, "Not delivered"), deliveries.element);
  pairings.element.classList.add("pairings", "folding");
  deliveries.element.classList.add("deliveries", "folding");
  const timer = setInterval(() => document.hidden || update().catch((error) => fill(trouble, note("bad", explain(error)))), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}
