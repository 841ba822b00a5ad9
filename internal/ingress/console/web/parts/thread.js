// A conversation: its transcript, and then its open runs as they happen.

/** @import {FileInfo, Message, Page, Run} from "../types.js" */
import { call, ended, follow, get, route } from "../api.js";
import { fill, h } from "../dom.js";
import { between, dollars } from "../format.js";
import { questions } from "./inbox.js";
import { button, explain, note, toast } from "./ui.js";
import { attachment, narrator, prose, thumbs, toolStep } from "./work.js";

/** @param {string} runId @param {string} text @param {FileInfo[]} files */
const said = (runId, text, files) => h("div", { class: "said" }, files.map((f) => attachment(runId, f)), text && h("p", { class: "verbatim" }, text));

/** @param {Page} page @param {(busy: boolean) => void} onBusy */
export function thread({ signal, can }, onBusy) {
  const log = h("div", { class: "log", role: "log" });
  const element = h("div", { class: "thread", tabindex: 0, "aria-label": "Conversation" }, log);
  /** @type {Set<string>} */
  const open = new Set();
  /** @type {Map<string, Run>} */
  const known = new Map();
  // A session's runs go in order, so following one at a time misses nothing.
  let following = Promise.resolve();

  let pinned = true;
  element.onscroll = () => { pinned = element.scrollHeight - element.scrollTop - element.clientHeight < 60; };
  new ResizeObserver(() => pinned && element.scrollTo(0, element.scrollHeight)).observe(log);

  /** @param {string} runId @param {Run | undefined} run */
  const footer = (runId, run) => h("div", { class: "row tight after" },
    run?.credit && can("approve") && (run.state === "succeeded" || run.error?.code === "check_failed") && thumbs(runId, run.verdict),
    h("a", { href: route`/runs/${runId}` },
      [between(run?.started_at, run?.ended_at), run?.usage.cost_usd && dollars(run.usage.cost_usd), run?.state === "cancelled" && "Stopped", "Details"].filter(Boolean).join(" · ")));

  /** @param {Message[]} messages oldest first */
  function transcript(messages) {
    /** @type {Map<string | undefined, ReturnType<typeof toolStep>>} */
    const steps = new Map();
    return messages.flatMap((m, i) => {
      const text = m.blocks.map((b) => (b.type === "text" ? b.text : "")).join("");
      if (m.role === "user") return [said(m.run_id, text, m.blocks.flatMap((b) => b.file ?? []))];
      if (m.role === "summary") return [h("details", { class: "tool" }, h("summary", {}, "The agent now sees a summary of the earlier messages"), prose(text))];
      /** @type {HTMLElement[]} */
      const parts = text ? [prose(text)] : [];
      for (const b of m.blocks) {
        if (b.type === "tool_result") steps.get(b.id)?.settle(b.text ?? "", b.is_error ?? false);
        if (b.type !== "tool_call") continue;
        const step = toolStep(b.name ?? "", b.input);
        step.element.className = "tool";
        steps.set(b.id, step);
        parts.push(step.element);
      }
      if (m.error) parts.push(note("bad", explain(m.error.message)));
      return messages[i + 1]?.run_id === m.run_id ? parts : [...parts, footer(m.run_id, known.get(m.run_id))];
    });
  }

  /** @param {Run} run */
  function watch(run) {
    log.querySelector(".empty")?.remove();
    const status = h("p", { class: "working" }, "Queued");
    const asks = questions(signal, (a) => a.run_id === run.id);
    log.append(said(run.id, run.message, run.attachments ?? []), asks, status);
    pinned = true;
    onBusy(open.add(run.id).size > 0);
    const narrate = narrator((part) => asks.before(part));
    following = following.then(async () => {
      await follow(run.id, signal, (event) => {
        narrate(event);
        const { data } = event;
        if (event.stream === "notice") asks.before(note("plain", explain(data.message)));
        if (event.stream === "reopened") return;
        fill(status, data.state === "pending" ? "Waiting for approval" : (data.event_type ?? (event.stream === "job" && data.phase ? explain(data.phase) : "Working")));
      });
      /** @type {Run} */
      const done = await get(route`/api/runs/${run.id}`, signal);
      status.replaceWith(...(done.state === "failed" ? [note("bad", explain(done.error?.message))] : []), footer(run.id, done));
    }).catch((error) => { if (!signal.aborted) toast(error); }).finally(() => {
      open.delete(run.id);
      onBusy(open.size > 0);
    });
  }

  /** @param {string} key */
  async function load(key) {
    /** @type {{runs: Run[]}} */
    const { runs } = await get(route`/api/runs?session_key=${key}&limit=50`, signal);
    for (const run of runs) known.set(run.id, run);
    const going = runs.filter((run) => !ended(run.state)).reverse();
    const past = h("div", { class: "log" });
    /** @type {Message[]} */
    let messages = [];
    /** @param {string} cursor */
    async function earlier(cursor) {
      /** @type {{messages: Message[], next_cursor?: string}} */
      const { messages: more, next_cursor: next } = await get(route`/api/sessions/${key}/messages?limit=60&cursor=${cursor}`, signal);
      messages = [...more.filter((m) => !going.some((run) => run.id === m.run_id)).reverse(), ...messages];
      fill(past, next && button("Show earlier messages", () => earlier(next), { class: "quiet" }), transcript(messages));
    }
    await earlier("");
    log.prepend(past);
    going.forEach(watch);
  }

  return {
    element, load, follow: watch,
    greet: (/** @type {Node} */ greeting) => log.children.length || log.append(greeting),
    /** The newest first, so that none of them starts. */
    async stop() {
      for (const id of [...open].reverse()) await call("POST", route`/api/runs/${id}/cancel`);
    },
  };
}
