// The parts of a run that chat, the run's page and the task card all show.

/** @import {FileInfo, RunEvent} from "../types.js" */
import { call, download, route } from "../api.js";
import { h, icon, refill } from "../dom.js";
import { brief, count } from "../format.js";
import { markdown } from "./markdown.js";
import { button } from "./ui.js";

/** @param {string} text */
export const prose = (text) => h("div", { class: "prose" }, markdown(text));

/** A tool call that opens to show its input and, once settled, its result. @param {string} name @param {unknown} input */
export function toolStep(name, input) {
  const first = input && typeof input === "object" ? Object.values(input)[0] : undefined;
  const element = h("details", { class: "tool busy" },
    h("summary", {}, h("code", {}, name), h("span", {}, brief(first ?? ""))),
    input !== undefined && h("pre", {}, JSON.stringify(input, null, 2)));
  return {
    element,
    /** @param {string} output @param {boolean} failed */
    settle(output, failed) {
      element.className = `tool ${failed ? "bad" : "good"}`;
      element.append(h("pre", {}, output));
    },
  };
}

/** @param {string} runId @param {FileInfo} file */
export const fileButton = (runId, file) => button([icon("attach"), `${file.name} (${count(Math.ceil(file.size / 1024))} KB)`], async () => {
  const href = URL.createObjectURL(new Blob([await download(runId, file.id)], { type: "application/octet-stream" }));
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}, { class: "chip" });

/** A user's own file: shown if it is an image. @param {string} runId @param {FileInfo} file */
export function attachment(runId, file) {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(file.mime)) return fileButton(runId, file);
  const image = h("img", { class: "attached", alt: file.name, onload() { URL.revokeObjectURL(image.src); } });
  download(runId, file.id).then((blob) => (image.src = URL.createObjectURL(blob)), () => undefined); // its name stands for it
  return image;
}

/**
 * Thumbs up and down. Pressing the one that is down takes the verdict back.
 * @param {string} runId @param {string | undefined} verdict @param {() => unknown} [changed]
 */
export function thumbs(runId, verdict, changed) {
  const buttons = /** @type {const} */ (["up", "down"]).map((thumb) => button([icon(thumb)], async () => {
    const next = verdict === thumb ? undefined : thumb;
    await call("POST", route`/api/runs/${runId}/verdict`, { body: { verdict: next ?? null } });
    verdict = next;
    for (const b of buttons) b.ariaPressed = String(b.value === verdict);
    await changed?.();
  }, { class: "quiet square", value: thumb, "aria-label": `Thumbs ${thumb}`, "aria-pressed": String(verdict === thumb) }));
  return h("span", { class: "row tight" }, buttons);
}

/**
 * Turns a run's events into what the agent says and does, each as an element that
 * then keeps itself up to date. It returns the function to give events to.
 * @param {(element: HTMLElement, event: RunEvent) => void} add
 */
export function narrator(add) {
  /** @type {Map<string | undefined, ReturnType<typeof toolStep>>} */
  const steps = new Map();
  /** The message under way. Live text is replaced by the stored event that follows it.
   * @type {{element: HTMLElement, stored: string, live: string, due: boolean} | undefined} */
  let speech;
  /** A message that was cut off, until another takes its place. @type {HTMLElement | undefined} */
  let cut;
  return (/** @type {RunEvent} */ event) => {
    const { data } = event;
    if (event.stream === "assistant") {
      if (!speech || (data.start && speech.stored)) add((speech = { element: prose(""), stored: "", live: "", due: false }).element, event);
      cut?.classList.add("replaced");
      const now = speech;
      if (event.seq) [now.stored, now.live] = [now.stored + data.delta, ""];
      else now.live += data.delta;
      if (!now.due) setTimeout(() => { now.due = false; refill(now.element, markdown(now.stored + now.live)); }, 30);
      now.due = true;
    } else if (event.stream === "reopened") {
      if (speech) speech.live = "";
    } else if (event.stream === "tool" && data.phase === "start") {
      const step = toolStep(data.name ?? "", data.input);
      steps.set(data.id, step);
      add(step.element, event);
      speech = undefined;
    } else if (event.stream === "tool") {
      steps.get(data.id)?.settle(data.output ?? "", data.is_error ?? false);
    } else if (data.kind === "retry" || data.phase === "resume") {
      cut = speech?.element ?? cut;
      cut?.classList.add("void");
      speech = undefined;
    } else if (data.phase === "end") {
      for (const { element } of steps.values()) element.classList.remove("busy");
    }
  };
}
