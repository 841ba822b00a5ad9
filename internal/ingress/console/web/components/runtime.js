/** @import {Agent, Page} from "../types.js" */
import { call, get, poll, route } from "../api.js";
import { h, setChildren } from "../dom.js";
import { placement } from "./placement.js";
import { badge, button, dialog, field, form, note, oneTimeSecret, toast } from "./ui.js";

/** @type {Record<string, string | undefined>} */
const names = { builtin: "Built-in agent", echo: "Echo diagnostic", job: "Supervised job agent",
  webhook: "Bring-your-own webhook", local: "Local worker (polling)" };

/** A card with an agent's runtime, webhook URL and callback secret. @param {Page} page @param {Agent} agent */
export function runtimeCard({ signal, info, can }, agent) {
  const element = h("section", { class: "card" });
  const path = route`/api/agents/${agent.id}`;
  const editable = can("admin") && !agent.declared_in && !agent.runner;
  const worker = h("span");
  const secretBox = h("div", { class: "stack" });
  const runnerBox = agent.runner && placement(agent, signal);
  const pushes = () => agent.capabilities?.callback && !agent.capabilities.polls;

  /** @param {{runtime: string, webhook_url: string | null}} body */
  async function save(body) {
    agent = await call("PATCH", path, { body });
    draw(false);
  }

  async function generate() {
    /** @type {{secret: string, connect_token: string}} */
    const created = await call("POST", `${path}/secret`);
    agent.secret_configured = true;
    setChildren(secretBox, oneTimeSecret("Secret", created.secret),
      agent.capabilities?.polls && oneTimeSecret("Connect token", created.connect_token));
    draw(false);
    secretBox.querySelector("input")?.focus();
  }
  const rotate = () => dialog("Rotate the secret?",
    h("p", {}, "The old secret stops working at once, for open tasks too. Your agent will need the new one."), "Rotate secret", generate, true);

  function urlForm() {
    const url = h("input", { type: "url", value: agent.webhook_url, placeholder: "https://agent.example.com/task", spellcheck: "false" });
    return form(() => save({ runtime: "webhook", webhook_url: url.value }),
      h("div", { class: "row tight bottom" }, field("Webhook URL", url), h("button", { class: "primary" }, "Use this webhook"),
      pushes() && button("Cancel", () => draw(false))));
  }

  const showWorker = () => setChildren(worker,
    agent.capabilities?.polls && (agent.worker_online ? badge("worker online", "good") : badge("worker offline", "wait")));

  /** @param {boolean} editing whether the URL is being edited */
  function draw(editing) {
    const { runtime } = agent;
    const { callback: usesCallback, polls, needs_model } = agent.capabilities ?? {};
    const edit = () => {
      draw(true);
      element.querySelector("input")?.focus();
    };
    setChildren(element,
      h("h2", {}, "Runtime", h("span", { class: "row tight" }, showWorker(), badge(names[runtime] ?? runtime, usesCallback ? "good" : "plain"))),
      runnerBox,
      runnerBox && h("small", {}, "Its workspace, sandbox and command are in that machine's config. Its budget and approvals are this gateway's."),
      pushes() && !editing && h("div", { class: "row spread" }, h("code", {}, agent.webhook_url), editable && button("Edit URL", edit)),
      editable && !usesCallback && h("small", {},
        "To run this agent on a server of your own, give its URL. Reins posts each task there, signed, and waits for a callback."),
      editable && (!pushes() || editing) && urlForm(),
      agent.webhook_disabled && note("bad", "The webhook answered 410 Gone, so nothing more is sent. Save its URL again."),
      usesCallback && h("div", { class: "row spread divided" },
        h("span", { class: "row tight" }, h("strong", {}, "Callback secret"),
          agent.secret_configured ? badge("configured", "good") : badge("not set", "wait")),
        can("admin") && (agent.secret_configured ? button("Rotate", rotate) : button("Generate", generate, { class: "primary" }))),
      usesCallback && secretBox,
      usesCallback && h("small", {}, "The agent reports to ", h("code", {}, `${info.base_url}/api/runtime/callback`),
        ". If it cannot reach that, set ", h("code", {}, "public_url"), "."),
      pushes() && info.webhooks_allow_private && note("wait", h("code", {}, "webhooks.allow_private"),
        " is on: http:// and private addresses are allowed."),
      agent.declared_in && h("small", {}, "This agent is declared in ", h("code", {}, agent.declared_in),
        ". Change it there, or make a new agent to connect a webhook from here."),
      editable && h("div", { class: "row divided" },
        !polls && button("Use a local worker", () => save({ runtime: "local", webhook_url: null }),
          { class: "chip", title: "For an agent that cannot be reached: it asks for its tasks" }),
        !needs_model && button("Use the built-in agent", () => save({ runtime: "builtin", webhook_url: null }), { class: "chip" })));
  }

  draw(false);
  poll(3000, signal, async () => {
    if (!agent.capabilities?.callback) return;
    /** @type {Agent} */
    const { worker_online, webhook_disabled } = await get(path, signal);
    const changed = webhook_disabled !== agent.webhook_disabled;
    Object.assign(agent, { worker_online, webhook_disabled });
    if (changed) draw(false);
    else showWorker();
  }).catch(toast);
  return element;
}
