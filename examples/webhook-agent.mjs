// A Reins webhook agent for Node 20 or later. Replace work(), and run it:
//
//   REINS_SECRET=whsec_... PORT=8787 node webhook-agent.mjs

import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

// Returns the answer, or throws to fail the task. Long work should call
// progress() now and then: by default Reins gives up after 30 silent minutes.
async function work({ task, session_id, images }, progress) {
  return `You said: ${task}`;
}

const SECRET = process.env.REINS_SECRET?.trim() ?? "";
const KEY = Buffer.from(SECRET.slice("whsec_".length), "base64");
const MAX_BODY_BYTES = 40 << 20; // room for a task with four images
const MAX_SEEN = 10_000;
const TOLERANCE_SECONDS = 5 * 60;
const CALLBACK_TRIES = 65; // about half an hour

// Checks a Standard Webhooks signature, over the bytes as they arrived.
function isSigned(headers, body) {
  const { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signatures = "" } = headers;
  const mac = createHmac("sha256", KEY).update(`${id}.${timestamp}.`).update(body);
  const expected = Buffer.from(`v1,${mac.digest("base64")}`);
  const matches = (given) => given.length === expected.length && timingSafeEqual(given, expected);
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  return isFresh && signatures.split(" ").some((signature) => matches(Buffer.from(signature)));
}

// Reins may deliver a task twice. Both deliveries have the same webhook-id.
const seen = new Set();
function isRepeat(id) {
  if (seen.has(id)) return true;
  seen.add(id);
  if (seen.size > MAX_SEEN) seen.delete(seen.values().next().value);
  return false;
}

// Posts to Reins, and retries while it is unreachable. A repeat does no harm.
async function post(url, message, tries = 1) {
  const headers = { "Content-Type": "application/json", "X-Runtime-Secret": SECRET };
  for (let n = 0; n < tries; n++) {
    if (n > 0) await sleep(Math.min(250 * 2 ** n, 30_000));
    try {
      const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(message), signal: AbortSignal.timeout(30_000) });
      const text = await reply.text();
      if (!reply.ok) console.error(`${url} answered ${reply.status}: ${text}`);
      if (reply.status < 500 && reply.status !== 429) return;
    } catch (error) {
      console.error(`${url}: ${error.cause?.message ?? error.message}`);
    }
  }
}

async function runTask(job) {
  const { task_id } = job;
  const progress = (event_type, detail) => post(job.progress_url, { task_id, event: { event_type, detail } });
  const began = Date.now();
  let result;
  try {
    await progress("TASK_STARTED");
    result = { success: true, output: await work(job, progress) };
  } catch (error) {
    result = { success: false, error: String(error) };
  }
  await post(job.callback_url, { task_id, ...result, execution_time: (Date.now() - began) / 1000 }, CALLBACK_TRIES);
}

// Returns the status to answer with. The task runs in the background.
async function receive(request) {
  if (request.method !== "POST") return 405;
  if (!request.headers["content-length"]) return 411;
  if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) return 413;
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const body = Buffer.concat(chunks);
  if (!isSigned(request.headers, body)) return 401;
  const job = JSON.parse(body);
  if (!isRepeat(request.headers["webhook-id"])) runTask(job).catch(console.error);
  return 202;
}

if (!SECRET.startsWith("whsec_") || KEY.length === 0) {
  console.error("Set REINS_SECRET to the agent's secret: `reins agents secret ID` makes one.");
  process.exit(2);
}
const server = createServer(async (request, response) => {
  response.writeHead(await receive(request).catch(() => 400), { Connection: "close" }).end();
});
server.listen(Number(process.env.PORT || 8787), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${server.address().port}`);
});
