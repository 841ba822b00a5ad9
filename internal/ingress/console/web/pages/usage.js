/** @import {Agent, Page, Spend} from "../types.js" */
import { listAgents, listAll, route } from "../api.js";
import { h, navigate, setChildren } from "../dom.js";
import { cachedTokens, cost, count, dollars, totalTokens } from "../format.js";
import { barChart, meter } from "../components/chart.js";
import { card, emptyState, heading, select, table } from "../components/ui.js";

const dayCount = 30;
const colours = 5;

/** @param {Spend[]} rows @param {(row: Spend) => number} value */
const sum = (rows, value = (row) => row.cost_usd) => rows.reduce((total, row) => total + value(row), 0);

/** Groups rows by name, the most expensive group first. @param {Spend[]} rows @param {(row: Spend) => string} name */
const groupBy = (rows, name) =>
  [...new Set(rows.map(name))].map((key) => ({ key, rows: rows.filter((row) => name(row) === key) })).sort((a, b) => sum(b.rows) - sum(a.rows));

/** @param {Page} page */
export async function show({ root, signal, url, info }) {
  const days = Array.from({ length: dayCount }, (_, i) => new Date(Date.now() - (dayCount - 1 - i) * 86_400_000).toISOString().slice(0, 10));
  const agentFilter = url.searchParams.get("agent") ?? "";
  /** @type {[Agent[], Spend[]]} */
  const [agents, rows] = await Promise.all([listAgents(signal), listAll(route`/api/usage?since=${days[0]}&agent=${agentFilter}`, "usage", signal)]);
  const picker = select([["", "All agents"], ...agents.map((a) => /** @type {[string, string]} */ ([a.id, a.id]))], agentFilter,
    { "aria-label": "Agent", onchange: () => navigate(route`/usage?agent=${picker.value}`) });
  const head = heading("Usage", "What the guard measured, not what agents claim. Days are in UTC.", picker);
  if (!rows.length) {
    setChildren(root, head, emptyState("Nothing has been spent",
      `Model calls of the last ${dayCount} days show here, against each agent's daily budget.`,
      h("a", { class: "button", href: "/chat" }, "Open chat")));
    return;
  }

  const dailyLimit = (/** @type {string} */ id) => agents.find((a) => a.id === id)?.budget?.daily_usd ?? info.default_budget.daily_usd;
  const byAgent = groupBy(rows, (row) => row.agent);
  const today = rows.filter((row) => row.day === days.at(-1));
  const series = (/** @type {number} */ rank) => Math.min(rank, colours - 1);
  const date = (/** @type {string} */ day) => new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
  const bars = days.map((day) => ({
    label: date(day),
    parts: byAgent.map((g, rank) => ({ series: series(rank), value: sum(g.rows.filter((row) => row.day === day)), key: g.key }))
      .filter((part) => part.value > 0).map((part) => ({ ...part, title: `${date(day)}, ${part.key}: ${dollars(part.value)}` })),
  }));
  const limit = byAgent.length === 1 ? dailyLimit(byAgent[0].key) : undefined;
  const stat = (/** @type {string} */ name, /** @type {string} */ figure) => h("div",
    { class: "card stat" }, h("small", {}, name), h("b", {}, figure));

  setChildren(root, head,
    h("div", { class: "stats" }, stat("Today", cost(...today)), stat(`Last ${dayCount} days`, cost(...rows)),
      stat("Model calls", count(sum(rows, (row) => row.calls))),
      stat("Tokens", sum(rows, totalTokens).toLocaleString("en-US", { notation: "compact" }))),
    h("div", { class: "columns" },
      card("Spend by day",
        barChart(`Spend on each of the last ${dayCount} days`, bars, (usd) => `$${usd}`,
          limit === undefined ? undefined : { value: limit, label: `Daily budget ${dollars(limit)}` }),
        h("div", { class: "row legend" }, byAgent.slice(0, colours).map((g, rank) =>
          h("small", { class: `series-${rank}` }, rank === colours - 1 && byAgent.length > colours ? "others" : g.key)))),
      card("Today against budget", byAgent.map(({ key }) => {
        const own = today.filter((row) => row.agent === key);
        const spent = sum(own);
        const share = spent && spent / dailyLimit(key);
        return meter(h("a", { href: route`/usage?agent=${key}` }, key), `${cost(...own)} of ${dollars(dailyLimit(key))}`,
          share, share > 0.9 ? "bad" : share > 0.7 ? "wait" : "");
      }))),
    table([
      ["Model", (g) => g.key, "wide"],
      ["Calls", (g) => count(sum(g.rows, (row) => row.calls)), "figure"],
      ["Input", (g) => count(sum(g.rows, (row) => row.input_tokens)), "figure minor"],
      ["Cached", (g) => count(sum(g.rows, cachedTokens)), "figure minor"],
      ["Output", (g) => count(sum(g.rows, (row) => row.output_tokens)), "figure minor"],
      ["Cost", (g) => cost(...g.rows), "figure"],
    ], groupBy(rows, (row) => `${row.model.provider} / ${row.model.name}`)));
}
