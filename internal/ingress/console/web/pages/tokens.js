/** @import {Page, Token} from "../types.js" */
import { call, route } from "../api.js";
import { h, icon, setChildren } from "../dom.js";
import { badge, button, dialog, emptyState, field, heading, oneTimeSecret, pagedTable, relativeTime } from "../components/ui.js";

const scopes = { read: "See runs, agents, usage and the audit log", run: "Also start and cancel runs",
  approve: "Decide approvals and give verdicts", admin: "Everything" };

/** @param {Page} page */
export async function show({ root, signal }) {
  const secretBox = h("div", { class: "stack" });

  function create() {
    const name = h("input", { placeholder: "ci", autocomplete: "off" });
    const boxes = Object.keys(scopes).map((value) => h("input", { type: "checkbox", value, checked: value === "run" }));
    const choices = h("fieldset", {}, h("legend", {}, "Scopes"),
      Object.entries(scopes).map(([scope, about], i) => h("label", { class: "choice" },
        boxes[i], h("span", {}, h("b", {}, scope), h("small", {}, about)))));
    dialog("New token", [field("Name", name), choices], "Create token", async () => {
      /** @type {Token} */
      const created = await call("POST", "/api/tokens",
        { body: { name: name.value.trim(), scopes: boxes.filter((box) => box.checked).map((box) => box.value) } });
      setChildren(secretBox, oneTimeSecret(`Token ${created.name}`, created.token ?? ""));
      await list.refresh();
    });
  }
  const revoke = (/** @type {Token} */ t) => () => dialog(`Revoke ${t.name}?`,
    h("p", {}, "Whatever uses it is cut off at once."), "Revoke token", async () => {
    await call("DELETE", route`/api/tokens/${t.name}`);
    setChildren(secretBox);
    await list.refresh();
  }, true);

  const list = pagedTable("/api/tokens?", "tokens", [
    ["Name", (/** @type {Token} */ t) => t.name, "wide"],
    ["Scopes", (/** @type {Token} */ t) => h("span", { class: "row" }, t.scopes.map((scope) => badge(scope)))],
    ["Created", (t) => relativeTime(t.created_at), "figure minor"],
    ["Access", (t) => button("Revoke", revoke(t), { class: "chip" }), "figure"],
  ], () => emptyState("Only the gateway's own token exists", "Give each script and teammate one of their own, with no more scopes than they need."),
  signal);
  setChildren(root, heading("Tokens", "Stored hashed, and revocable one by one.",
    button([icon("plus"), "New token"], create, { class: "primary" })), secretBox, list.element);
  await list.refresh();
}
