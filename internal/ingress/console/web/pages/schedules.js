/** @import {Page, Run, Schedule} from "../types.js" */
/** @import {Column} from "../parts/ui.js" */
import { call, get, listAgents, repeat, route } from "../api.js";
import { fill, go, h, icon, refill } from "../dom.js";
import { ahead, between, brief, moment } from "../format.js";
import { editSchedule } from "../parts/schedule.js";
import { button, card, dialog, empty, explain, facts, heading, note, pages, state, table, when } from "../parts/ui.js";

/** @param {Schedule} s */
const next = (s) => s.next_at && h("time", { datetime: s.next_at, title: moment(s.next_at) }, ahead(s.next_at));

/** @type {Column<Schedule>[]} */
const columns = [
  ["Name", (s) => h("a", { href: route`/schedules/${s.id}` }, s.name), "wide"],
  ["Status", (s) => state(s.status)],
  ["When", (s) => s.when, "minor"],
  ["Agent", (s) => s.agent, "minor"],
  ["Next", next, "figure"],
];

/** @type {Column<Run>[]} */
const firings = [
  ["Reply", (r) => h("a", { href: route`/runs/${r.id}` }, brief(r.error?.message ?? r.output ?? "") || "(no text)"), "wide"],
  ["State", (r) => state(r.state)],
  ["Took", (r) => between(r.started_at, r.ended_at), "figure minor"],
  ["Fired", (r) => when(r.created_at), "figure"],
];

/** @param {Page} page */
export async function show(page) {
  const { root, signal, url, can } = page;
  if (url.pathname !== "/schedules") return showOne(page, decodeURIComponent(url.pathname.slice("/schedules/".length)));
  const list = pages("/api/cron?", "schedules", columns,
    () => empty("Nothing is scheduled", "Make a schedule here, or ask your agent in a chat: “remind me to stretch in ten minutes”."), signal);
  const create = async () => editSchedule(await listAgents(signal), undefined, list.refresh);
  fill(root, heading("Schedules", "Reminders, repeating tasks and heartbeats.",
    can("admin") && button([icon("plus"), "New schedule"], create, { class: "primary" })), list.element);
  await repeat(2000, signal, list.refresh);
}

/** @param {Page} page @param {string} id */
async function showOne({ root, signal, can }, id) {
  const path = route`/api/cron/${id}`;
  /** @type {Schedule} */
  let s = await get(path, signal);
  /** @param {string} method @param {string} to @param {unknown} [body] */
  const act = (method, to, body) => call(method, to, { body }).then(refresh);
  const remove = () => dialog(`Delete ${s.name}?`, h("p", {}, "It will not fire again. Its runs stay."), "Delete schedule", async () => {
    await call("DELETE", path);
    go("/schedules");
  }, true);
  const pause = button("", () => act("PATCH", path, { paused: !s.paused }));
  const head = heading("", "", can("admin") && [
    button("Run now", () => act("POST", `${path}/run`)), pause,
    !s.heartbeat && button("Edit", async () => editSchedule(await listAgents(signal), s, refresh)), !s.heartbeat && button("Delete", remove),
  ]);
  const [title, about] = head.querySelectorAll("h1, p"), main = h("div", { class: "stack" }), side = h("div", { class: "stack" });

  async function refresh() {
    /** @type {[Schedule, {runs: Run[]}]} */
    const [latest, { runs }] = await Promise.all([get(path, signal), get(`${path}/runs`, signal)]);
    s = latest;
    refill(title, s.name);
    refill(about, state(s.status), ` ${s.when}`);
    refill(pause, s.paused ? "Resume" : "Pause");
    refill(main, s.trouble && note(s.failures ? "bad" : "wait", explain(s.trouble)), card("Message", h("p", { class: "verbatim" }, s.message)),
      card("Recent firings", runs.length ? table(firings, runs) : h("p", {}, "It has not fired yet.")));
    refill(side, card("Details", facts(
      ["Next", s.next_at && moment(s.next_at)], ["Agent", s.agent], ["Session", s.session_key ?? "a new one each time"], ["Model", s.model],
      ["Replies", s.deliver ? [s.channel, s.to ?? "the owner"].filter(Boolean).join(" ") : "are not sent"], ["Made by", s.made_by],
      ["Set in", s.heartbeat && "the agent's settings"], ["Id", h("code", {}, s.id)])));
  }
  await refresh();
  fill(root, head, h("div", { class: "columns" }, main, side));
  await repeat(2000, signal, refresh);
}
