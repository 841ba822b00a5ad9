/** @import {Agent, RunEvent} from "./types.js" */

const proofKey = "reins.proof";

/** The gateway's refusal, or its silence if status is 0. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error of a request, or of reading its response @returns {never} */
function brokenOff(error) {
  throw error instanceof TypeError ? new Refusal(0, "The gateway is not answering. Check that it is running, then try again.") : error;
}

/** @typedef {{body?: unknown, signal?: AbortSignal, headers?: Record<string, string>}} Options */

/** @param {string} method @param {string} path @param {Options} options */
async function request(method, path, { body, signal, headers }) {
  const response = await fetch(path, {
    method, signal, body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", "X-Reins-Proof": localStorage.getItem(proofKey) ?? "", ...headers },
  }).catch(brokenOff);
  if (response.ok) return response;
  if (response.status === 401 && path.startsWith("/api/")) dispatchEvent(new Event("reins:signed-out"));
  const refusal = await response.json().catch(() => undefined);
  throw new Refusal(response.status, refusal?.error?.message ?? `The gateway answered ${response.status}.`);
}

/**
 * Calls a route. The caller says what it answers.
 * @template T @param {string} method @param {string} path @param {Options} [options] @returns {Promise<T>}
 */
export async function call(method, path, options = {}) {
  const response = await request(method, path, options);
  return /** @type {T} */ (response.status === 204 ? undefined : await response.json().catch(brokenOff));
}

/** @template T @param {string} path @param {AbortSignal} [signal] @returns {Promise<T>} */
export const get = (path, signal) => call("GET", path, { signal });

/**
 * Reads every page of a list.
 * @template T @param {string} path with a query @param {string} field @param {AbortSignal} signal @returns {Promise<T[]>}
 */
export async function all(path, field, signal) {
  const items = [];
  for (let cursor = ""; ;) {
    /** @type {Record<string, T[]> & {next_cursor?: string}} */
    const page = await get(`${path}&limit=500&cursor=${encodeURIComponent(cursor)}`, signal);
    items.push(...page[field]);
    if (!page.next_cursor) return items;
    cursor = page.next_cursor;
  }
}

/** Every agent, the default one first. @param {AbortSignal} signal */
export async function listAgents(signal) {
  /** @type {Agent[]} */
  const agents = await all("/api/agents?", "agents", signal);
  const rank = (/** @type {Agent} */ a) => Number(a.id === "echo") - Number(a.id === "main");
  return agents.sort((a, b) => rank(a) - rank(b) || a.id.localeCompare(b.id));
}

/** A template tag that keeps each value within its part of a path or query. @param {TemplateStringsArray} parts @param {(string | number)[]} values */
export const route = (parts, ...values) => String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));

/** @param {string} runId @param {string} fileId */
export const download = async (runId, fileId) => (await request("GET", route`/api/runs/${runId}/files/${fileId}`, {})).blob();

/** @param {string} secret a token, or a link's code */
export async function signIn(secret) {
  /** @type {{proof: string}} */
  const { proof } = await call("POST", "/console/session", { body: { secret } });
  localStorage.setItem(proofKey, proof);
}

export async function signOut() {
  await call("DELETE", "/console/session");
  localStorage.removeItem(proofKey);
}

export const maybeSignedIn = () => localStorage.getItem(proofKey) !== null;

/** Waits, or stops waiting when the signal is aborted. @param {number} ms @param {AbortSignal} signal @returns {Promise<void>} */
export const pause = (ms, signal) => new Promise((resolve) => {
  const done = () => {
    clearTimeout(timer);
    signal.removeEventListener("abort", done);
    resolve();
  };
  const timer = setTimeout(done, ms);
  signal.addEventListener("abort", done);
});

/**
 * Calls step again and again until it returns true or the signal is aborted. It rides
 * out a gateway that is away, and rests while the tab is hidden.
 * @param {number} ms between calls @param {AbortSignal} signal @param {() => Promise<boolean | void>} step
 */
export async function repeat(ms, signal, step) {
  for (let first = true; !signal.aborted; first = false) {
    try {
      if ((first || !document.hidden) && await step()) return;
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Refusal && (error.status === 0 || error.status >= 500))) throw error;
    }
    await pause(ms, signal);
  }
}

/**
 * Reads server-sent events. EventSource will not do: it cannot send the proof.
 * @template T @param {string} path @param {Options} options @param {() => void} opened @param {(data: T) => void} each
 */
export async function stream(path, options, opened, each) {
  const { body } = await request("GET", path, options);
  opened();
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader;) {
    const { value, done } = await reader.read().catch(brokenOff);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) each(JSON.parse(line.slice(5)));
  }
}

/**
 * Gives each of a run's events until it has ended. Where the stream had to be opened
 * again, it gives an event of the stream "reopened": live text then starts over.
 * @param {string} id @param {AbortSignal} signal @param {(event: RunEvent) => void} each
 */
export function follow(id, signal, each) {
  let seq = 0;
  return repeat(1000, signal, async () => {
    const options = { signal, headers: { "Last-Event-ID": String(seq) } };
    await stream(route`/api/runs/${id}/events`, options, () => each({ stream: "reopened", ts: "", data: {} }), (/** @type {RunEvent} */ event) => {
      seq = event.seq ?? seq;
      each(event);
    });
    return true;
  });
}

/** @param {string} state */
export const ended = (state) => ["succeeded", "failed", "cancelled"].includes(state);
