/** @import {Page, Task} from "../types.js" */
import { call, get, poll, route } from "../api.js";
import { h, patchChildren, setChildren } from "../dom.js";
import { count, seconds, timeOfDay, truncate } from "../format.js";
import { creditUpdate } from "./credit.js";
import { approvalCards, approvalStore } from "./approvals.js";
import { button, card, errorText, field, form, note, select, toast } from "./ui.js";
import { fileButton, verdictButtons } from "./run-output.js";

/** A task's delivery attempts and its events, in the order they happened. @param {Task} task */
function logOf({ attempts, events, status }) {
  const line = (/** @type {string} */ time, /** @type {string} */ name, /** @type {unknown} */ detail) =>
    h("li", {}, h("time", {}, timeOfDay(time)), h("b", {}, name), h("span", {}, truncate(detail ?? "", 200)));
  return [
    ...attempts.map((a) => line(a.at, `attempt ${a.attempt}`, a.error ?? `${a.status} in ${a.duration_ms} ms`)),
    ...events.map((e) => line(e.created_at, e.event_type, e.detail)),
    status === "queued" && h("li", {}, "Waiting for the worker to poll…"),
    status === "running" && h("li", {}, "Waiting for the agent…"),
    status === "processing" && h("li", {}, "Checking the result…"),
  ];
}

/** @param {Page} page @param {string} agentId @param {() => Promise<void>} creditChanged */
export function taskCards({ signal, url, info, can }, agentId, creditChanged) {
  let id = url.searchParams.get("task") ?? "";
  let running = false;
  const path = () => route`/api/agents/${agentId}/tasks/${id}`;
  const log = h("ol", { class: "console", role: "log", "aria-label": "Live log", tabindex: 0, hidden: true });
  const hint = h("div", { class: "stack" });
  const outcome = h("div", { class: "stack" });
  const credit = h("div", { class: "stack" });

  const text = h("textarea", { rows: 3, placeholder: "Say hello", oninput: () => updateButtons() });
  const expected = h("input", { autocomplete: "off" });
  const check = select([["", "None"], ...info.checks.map((name) => /** @type {[string, string]} */ ([name, name]))], "");
  const execute = h("button", { class: "primary" });
  const cancel = button("Cancel", () => call("POST", `${path()}/cancel`));
  function updateButtons() {
    setChildren(execute, running ? "Running…" : "Execute Task").disabled = running || !text.value.trim();
    cancel.hidden = !running;
  }

  /** @returns {Promise<Task>} */
  async function refresh() {
    /** @type {Task} */
    const task = await get(path(), signal);
    const pinned = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
    patchChildren(log, logOf(task)).hidden = false;
    if (pinned) log.scrollTo(0, log.scrollHeight);
    patchChildren(hint, task.hint && note("wait", task.hint));
    patchChildren(credit, task.credit && creditUpdate(task.credit));
    return task;
  }

  /** @param {Task} task */
  function showOutcome({ status, result, output, error, verdict, credit: scored }) {
    const figures = result && [seconds(result.executionTime), `${count(result.tokenCost)} tokens`,
      result.qualityScore !== null && `quality ${result.qualityScore}`];
    setChildren(outcome, card([status === "completed" ? "Task completed" : "Task failed",
      scored && result?.success && can("approve") && verdictButtons(id, verdict, () => refresh().then(creditChanged))],
    figures && h("small", {}, figures.filter(Boolean).join(" · ")),
    error && note("bad", errorText(error)),
    output && h("p", { class: "verbatim scroll output", tabindex: 0 }, output),
    h("div", { class: "row" }, result?.artifacts.map((file) => fileButton(id, file)), h("a", { href: route`/runs/${id}` }, "Open the run"))));
    outcome.firstElementChild?.classList.add(status === "completed" ? "good" : "bad");
    outcome.scrollIntoView({ block: "nearest" });
  }

  async function start() {
    const body = { task: text.value, expected_answer: expected.value.trim() || undefined, check: check.value || undefined };
    ({ taskId: id } = await call("POST", route`/api/agents/${agentId}/tasks`, { body }));
    if (!signal.aborted) history.replaceState(null, "", route`/profile?agent=${agentId}&task=${id}`); // so that a reload finds it
    watch();
  }

  function watch() {
    running = true;
    updateButtons();
    setChildren(outcome);
    approvalStore.dispatchEvent(new Event("change")); // the task may have requested approval before its id was known
    poll(500, signal, async () => {
      const task = await refresh();
      if (task.status !== "completed" && task.status !== "failed") return false;
      showOutcome(task);
      await creditChanged();
      return true;
    }).catch(toast).finally(() => {
      running = false;
      updateButtons();
    });
  }

  updateButtons();
  const approvals = approvalCards(signal, (a) => a.run_id === id && id !== "");
  approvals.classList.add("full");
  if (id) watch();
  return [
    card("Run a Task", form(start, field("Task", text),
      can("approve") && h("div", { class: "row top" },
        field("Expected answer (optional)", expected, "Must follow FINAL_ANSWER: in the output."),
        info.checks.length > 0 && field("Check (optional)", check)),
      h("div", { class: "row" }, execute, cancel)), log, hint),
    approvals, outcome, credit,
  ];
}
