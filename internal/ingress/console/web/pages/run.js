/** @import {Agent, Page, Run, RunEvent} from "../types.js" */
/** @import {Child} from "../dom.js" */
import { call, ended, follow, get, route } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { between, brief, cached, clock, count, dollars, moment } from "../format.js";
import { questions } from "../parts/inbox.js";
import { placement } from "../parts/placement.js";
import { button, card, explain, facts, heading, note, state, toast } from "../parts/ui.js";
import { attachment, fileButton, narrator, thumbs } from "../parts/work.js";

/** @type {Record<string, string | undefined>} */
const words = {
  start: "Started", resume: "Went on after a restart",
  V: "Scored as a verified success", S: "Scored as a self-reported success", F: "Scored as a failure", X: "Scored as a false claim",
};

/** A line for an event that is neither speech nor a tool call. @param {RunEvent} event @returns {Child} */
function describe({ stream, data }) {
  switch (stream) {
    case "lifecycle": return words[data.phase ?? ""] ?? state(data.state ?? "");
    case "notice": return explain(data.message);
    case "approval": return ["Approval of ", h("code", {}, data.action), " ", state(data.state ?? "")];
    case "job": return [state(data.state ?? ""), ` ${data.phase ?? ""}`];
    case "dispatch": return data.delivered ? "Delivered to the agent" : `Attempt ${data.attempt}: ${data.error}`;
    case "report": return [h("code", {}, data.event_type), h("small", {}, ` ${brief(data.detail)}`)];
    case "credit": return words[data.class ?? ""];
  }
}

/** @param {Page} page */
export async function show({ root, signal, url, can }) {
  const id = decodeURIComponent(url.pathname.slice("/runs/".length)), path = route`/api/runs/${id}`;
  const head = h("div", { class: "stack" }), side = h("div", { class: "stack" }), timeline = h("ol", { class: "timeline" });

  // An agent may be moved, so where it is now says nothing of a run that has ended.
  const place = h("div", { class: "stack" }), going = new AbortController();

  let asked = 0;
  async function refresh() {
    const mine = ++asked;
    /** @type {Run} */
    const r = await get(path, signal);
    if (mine !== asked) return r;
    if (ended(r.state)) {
      going.abort();
      fill(place);
    }
    refill(head, heading(brief(r.message, 80) || "Run", [h("a", { href: "/runs" }, "Runs"), " / ", h("span", { class: "mono" }, r.id)], state(r.state),
      !ended(r.state) && can("run") && button("Cancel run", () => call("POST", `${path}/cancel`), { class: "danger" })),
    r.state === "failed" && note("bad", h("code", {}, r.error?.code), " ", explain(r.error?.message)));
    refill(side,
      card("Details", facts(
        ["Agent", h("a", { href: route`/profile?agent=${r.agent}` }, r.agent)],
        ["Runner", r.runner],
        ["Session", h("a", { href: route`/chat?session=${r.session_key}` }, brief(r.session_key.replace(/^agent:[^:]+:/, ""), 22))],
        ["Created", moment(r.created_at)], ["Took", between(r.started_at, r.ended_at)],
        ["From", r.from && `${r.from.name ?? r.from.id} (${r.from.owner ? "owner" : "guest"})`],
        ["Route", `${r.route.channel} ${r.route.to ?? ""}`], ["Delivery", r.delivery && [r.delivery.state, r.delivery.error].filter(Boolean).join(": ")])),
      card("Usage", facts(["Model", r.model?.name], ["Input", count(r.usage.input_tokens)], ["Cached", count(cached(r.usage))],
        ["Output", count(r.usage.output_tokens)], ["Cost", dollars(r.usage.cost_usd)])),
      r.credit && card(["Credit", can("approve") && (r.state === "succeeded" || r.error?.code === "check_failed") && thumbs(id, r.verdict, refresh)],
        h("p", {}, r.credit.calculationReason)),
      r.result && card("Result", h("pre", { tabindex: 0 }, JSON.stringify(r.result, null, 2))),
      r.files && card("Files", r.files.map((f) => fileButton(id, f))));
    return r;
  }

  const run = await refresh();
  /** @type {Agent | undefined} */
  const agent = ended(run.state) ? undefined : await get(route`/api/agents/${run.agent}`, signal).catch(() => undefined); // it may have been deleted
  if (agent?.runner) fill(place, card("", placement(agent, AbortSignal.any([signal, going.signal]))));
  fill(root, head, place, questions(signal, (a) => a.run_id === id), h("div", { class: "columns" }, h("div", { class: "stack" },
    card("Message", h("p", { class: "verbatim scroll", tabindex: 0 }, run.message), h("div", { class: "row" }, run.attachments?.map((f) => attachment(id, f)))),
    card("Timeline", timeline)), side));

  const add = (/** @type {Child} */ part, /** @type {RunEvent} */ event) => timeline.append(h("li", {}, h("time", {}, clock(event.ts)), h("div", {}, part)));
  const narrate = narrator(add);
  // A run's state and usage are stored just after the event that tells of them.
  let due = 0;
  await follow(id, signal, (event) => {
    narrate(event);
    const line = describe(event);
    if (line) add(line, event);
    if (event.seq && !ended(run.state)) due ||= setTimeout(() => { due = 0; refresh().catch((error) => signal.aborted || toast(error)); }, 150);
  });
}
