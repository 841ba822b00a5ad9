// A Reins pull worker for Node 20 or later. It asks the gateway for tasks, so it
// needs no public address. Replace work(), and run it:
//
//   REINS_CONNECT_TOKEN=... node pull-worker.mjs
//
// It does one task at a time. Start several to do more.

import { setTimeout as sleep } from "node:timers/promises";

// Returns the answer, or throws to fail the task. Long work should call
// progress() now and then: by default Reins gives up after 30 silent minutes.
async function work({ task, session_id, images }, progress) {
  return `You said: ${task}`;
}

function readToken(token = "") {
  try {
    const { a: agent, s: secret, u: gateway } = JSON.parse(Buffer.from(token, "base64url"));
    if (agent && secret && gateway) return { agent, secret, gateway };
  } catch {}
  console.error("Set REINS_CONNECT_TOKEN: `reins agents secret ID --connect-token` makes one.");
  process.exit(2);
}

const { agent, secret, gateway } = readToken(process.env.REINS_CONNECT_TOKEN);

// Posts to Reins, and retries while it is unreachable. Returns its answer, or
// undefined if it refused.
async function post(path, message, tries = Infinity) {
  const headers = { "Content-Type": "application/json", "X-Runtime-Secret": secret };
  const body = JSON.stringify(message);
  for (let n = 0; n < tries; n++) {
    if (n > 0) await sleep(Math.min(250 * 2 ** n, 10_000));
    try {
      const reply = await fetch(gateway + path, { method: "POST", headers, body, signal: AbortSignal.timeout(60_000) });
      if (reply.ok) return await reply.json();
      console.error(`${path} answered ${reply.status}: ${await reply.text()}`);
      if (reply.status < 500 && reply.status !== 429) return;
    } catch (error) {
      console.error(`${path}: ${error.cause?.message ?? error.message}`);
    }
  }
}

async function runTask(job) {
  const { task_id } = job;
  const progress = (event_type, detail) => post("/api/runtime/progress", { task_id, event: { event_type, detail } }, 1);
  const began = Date.now();
  let result;
  try {
    await progress("TASK_STARTED");
    result = { success: true, output: await work(job, progress) };
  } catch (error) {
    result = { success: false, error: String(error) };
  }
  await post("/api/runtime/callback", { task_id, ...result, execution_time: (Date.now() - began) / 1000 });
}

console.log(`Polling ${gateway} as ${agent}`);
while (true) {
  // With wait, the gateway holds the poll open until there is a task.
  const answer = await post("/api/worker/poll", { agent_id: agent, wait: 25 });
  if (!answer) process.exit(1); // the secret was rotated, or the agent is not in pull mode
  if (answer.task) await runTask(answer.task);
}
