/** @import {Agent, Page, Spend} from "../types.js" */
import { all, listAgents, route } from "../api.js";
import { fill, go, h } from "../dom.js";
import { cached, count, dollars, tokens } from "../format.js";
import { barChart, meter } from "../parts/chart.js";
import { card, empty, heading, select, table } from "../parts/ui.js";

const span = 30, colours = 5;

/** @param {Spend[]} rows @param {(row: Spend) => number} value */
const sum = (rows, value = (row) => row.cost_usd) => rows.reduce((total, row) => total + value(row), 0);

/** The rows under each name, the dearest first. @param {Spend[]} rows @param {(row: Spend) => string} name */
const groups = (rows, name) =>
  [...new Set(rows.map(name))].map((key) => ({ key, rows: rows.filter((row) => name(row) === key) })).sort((a, b) => sum(b.rows) - sum(a.rows));

/** @param {Page} page */
export async function show({ root, signal, url, info }) {
  const days = Array.from({ length: span }, (_, i) => new Date(Date.now() - (span - 1 - i) * 86_400_000).toISOString().slice(0, 10));
  const only = url.searchParams.get("agent") ?? "";
  /** @type {[Agent[], Spend[]]} */
  const [agents, rows] = await Promise.all([listAgents(signal), all(route`/api/usage?since=${days[0]}&agent=${only}`, "usage", signal)]);
  const picker = select([["", "All agents"], ...agents.map((a) => /** @type {[string, string]} */ ([a.id, a.id]))], only,
    { "aria-label": "Agent", onchange: () => go(route`/usage?agent=${picker.value}`) });
  const head = heading("Usage", "What the guard measured, not what agents claim. Days are in UTC.", picker);
  if (!rows.length) {
    fill(root, head, empty("Nothing has been spent", `Model calls of the last ${span} days show here, against each agent's daily budget.`, h("a", { class: "button", href: "/chat" }, "Open chat")));
    return;
  }

  const dailyLimit = (/** @type {string} */ id) => agents.find((a) => a.id === id)?.budget?.daily_usd ?? info.default_budget.daily_usd;
  const byAgent = groups(rows, (row) => row.agent), today = rows.filter((row) => row.day === days.at(-1));
  const series = (/** @type {number} */ rank) => Math.min(rank, colours - 1);
  const date = (/** @type {string} */ day) => new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
  const bars = days.map((day) => ({
    label: date(day),
    parts: byAgent.map((g, rank) => ({ series: series(rank), value: sum(g.rows.filter((row) => row.day === day)), key: g.key }))
      .filter((part) => part.value > 0).map((part) => ({ ...part, title: `${date(day)}, ${part.key}: ${dollars(part.value)}` })),
  }));
  const limit = byAgent.length === 1 ? dailyLimit(byAgent[0].key) : undefined;
  const stat = (/** @type {string} */ name, /** @type {string} */ figure) => h("div", { class: "card stat" }, h("small", {}, name), h("b", {}, figure));

  fill(root, head,
    h("div", { class: "stats" }, stat("Today", dollars(sum(today))), stat(`Last ${span} days`, dollars(sum(rows))),
      stat("Model calls", count(sum(rows, (row) => row.calls))), stat("Tokens", sum(rows, tokens).toLocaleString("en-US", { notation: "compact" }))),
    h("div", { class: "columns" },
      card("Spend by day",
        barChart(`Spend on each of the last ${span} days`, bars, (usd) => `$${usd}`, limit === undefined ? undefined : { value: limit, label: `Daily budget ${dollars(limit)}` }),
        h("div", { class: "row legend" }, byAgent.slice(0, colours).map((g, rank) =>
          h("small", { class: `series-${rank}` }, rank === colours - 1 && byAgent.length > colours ? "others" : g.key)))),
      card("Today against budget", byAgent.map(({ key }) => {
        const spent = sum(today.filter((row) => row.agent === key)), share = spent && spent / dailyLimit(key);
        return meter(h("a", { href: route`/usage?agent=${key}` }, key), `${dollars(spent)} of ${dollars(dailyLimit(key))}`, share, share > 0.9 ? "bad" : share > 0.7 ? "wait" : "");
      }))),
    table([
      ["Model", (g) => g.key, "wide"],
      ["Calls", (g) => count(sum(g.rows, (row) => row.calls)), "figure"],
      ["Input", (g) => count(sum(g.rows, (row) => row.input_tokens)), "figure minor"],
      ["Cached", (g) => count(sum(g.rows, cached)), "figure minor"],
      ["Output", (g) => count(sum(g.rows, (row) => row.output_tokens)), "figure minor"],
      ["Cost", (g) => dollars(sum(g.rows)), "figure"],
    ], groups(rows, (row) => `${row.model.provider} / ${row.model.name}`)));
}
