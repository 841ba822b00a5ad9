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
      c.error && c.state !== "unlinked" && note(c.state === "disconnected" ? "bad" : "wait", c.error),
      login?.error && note("bad", explain(login.error)),
      waiting && (login.qr ? [qrCode(login.qr), h("small", {}, "On the phone, open Settings, Linked devices, Link a device, and scan this.")] : h("p", { class: "working" }, "Getting a code")),
      facts(["Account", c.account_name || c.account_id], ["Agent", h("a", { href: route`/profile?agent=${c.agent ?? ""}` }, c.agent)],
        ["Last received", c.last_received_at && when(c.last_received_at)], ["Last sent", c.last_sent_at && when(c.last_sent_at)], ["Waiting to be sent", c.pending > 0 && count(c.pending)]),
      c.ignored.length > 0 && [h("b", {}, "Ignored since the start"),
        facts(...c.ignored.map((i) => /** @type {[string, Node[]]} */ ([explain(i.reason), [h("small", { class: "mono" }, `${brief(i.last, 28)} `), h("span", {}, count(i.count))]])))],
      admin && c.linkable && !waiting && h("div", { class: "row" },
        c.state === "unlinked" ? button("Link an account", act("POST", path), { class: "primary" }) : button("Unlink", unlink)));
  }

  const pairings = pages("/api/pairings?", "pairings", [
    ["Person", (/** @type {Pairing} */ p) => [p.name && `${p.name} `, h("small", { class: "mono" }, p.person)], "wide"],
    ["Channel", (p) => labels[p.channel], "minor"], ["Code", (p) => h("code", {}, p.code), "minor"], ["Asked", (p) => when(p.created_at), "figure minor"],
    ["Access", (p) => h("span", { class: "row tight end" }, p.admitted ? badge("admitted", "good") : admin && button("Admit", act("POST", route`/api/pairings/${p.code}`), { class: "chip" }),
      admin && button(p.admitted ? "Remove" : "Drop", act("DELETE", route`/api/pairings/${p.code}`), { class: "chip" })), "figure"],
  ], () => h("small", {}, "No stranger has asked to talk. Whoever is admitted here is a guest, with no tools."), signal);

  const deliveries = pages("/api/deliveries?state=unsent", "deliveries", [
    ["Message", (/** @type {Delivery} */ d) => [
      h(d.run_id ? "a" : "span", { href: d.run_id ? route`/runs/${d.run_id}` : undefined }, brief(d.preview || d.files?.[0].name)),
      h("small", { class: "cause" }, `${labels[d.channel]} ${d.to}${d.error ? ` · ${d.error}` : ""}`)], "wide"],
    ["State", (d) => state(d.state)], ["Written", (d) => when(d.created_at), "figure minor"],
    ["Action", (d) => d.state !== "pending" && h("span", { class: "row tight end" }, can("run") && button("Retry", act("POST", route`/api/deliveries/${d.id}/retry`), { class: "chip" }),
      admin && button("Discard", act("DELETE", route`/api/deliveries/${d.id}`), { class: "chip" })), "figure"],
  ], () => h("small", {}, "Every message has arrived."), signal);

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
  fill(root, heading("Channels", "The chat apps that people reach your agents from."), trouble, grid, rest,
    h("h2", {}, "Pairing"), pairings.element, h("h2", {}, "Not delivered"), deliveries.element);
  const timer = setInterval(() => document.hidden || update().catch((error) => fill(trouble, note("bad", explain(error)))), 2000);
  signal.addEventListener("abort", () => clearInterval(timer));
}
