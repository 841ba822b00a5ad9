/** @import {Page, Token} from "../types.js" */
import { call, route } from "../api.js";
import { fill, h, icon } from "../dom.js";
import { badge, button, dialog, empty, field, heading, once, pages, when } from "../parts/ui.js";

const scopes = { read: "See runs, agents, usage and the audit log", run: "Also start and cancel runs", approve: "Decide approvals and give verdicts", admin: "Everything" };

/** @param {Page} page */
export async function show({ root, signal }) {
  const fresh = h("div", { class: "stack" });

  function create() {
    const name = h("input", { placeholder: "ci", autocomplete: "off" });
    const boxes = Object.keys(scopes).map((value) => h("input", { type: "checkbox", value, checked: value === "run" }));
    const choices = h("fieldset", {}, h("legend", {}, "Scopes"),
      Object.entries(scopes).map(([scope, about], i) => h("label", { class: "choice" }, boxes[i], h("span", {}, h("b", {}, scope), h("small", {}, about)))));
    dialog("New token", [field("Name", name), choices], "Create token", async () => {
      /** @type {Token} */
      const made = await call("POST", "/api/tokens", { body: { name: name.value.trim(), scopes: boxes.filter((box) => box.checked).map((box) => box.value) } });
      fill(fresh, once(`Token ${made.name}`, made.token ?? ""));
      await list.refresh();
    });
  }
  const revoke = (/** @type {Token} */ t) => () => dialog(`Revoke ${t.name}?`, h("p", {}, "Whatever uses it is cut off at once."), "Revoke token", async () => {
    await call("DELETE", route`/api/tokens/${t.name}`);
    fill(fresh);
    await list.refresh();
  }, true);

  const list = pages("/api/tokens?", "tokens", [
    ["Name", (/** @type {Token} */ t) => t.name, "wide"],
    ["Scopes", (/** @type {Token} */ t) => h("span", { class: "row" }, t.scopes.map((scope) => badge(scope)))],
    ["Created", (t) => when(t.created_at), "figure minor"],
    ["Access", (t) => button("Revoke", revoke(t), { class: "chip" }), "figure"],
  ], () => empty("Only the gateway's own token exists", "Give each script and teammate one of their own, with no more scopes than they need."), signal);
  fill(root, heading("Tokens", "Stored hashed, and revocable one by one.", button([icon("plus"), "New token"], create, { class: "primary" })), fresh, list.element);
  await list.refresh();
}
