// The frame around every page, and the way from a URL to its page.

/** @import {Info, Page} from "./types.js" */
/** @import {IconName} from "./dom.js" */
import { Refusal, get, maybeSignedIn, signOut } from "./api.js";
import { fill, go, h, icon } from "./dom.js";
import * as approvals from "./pages/approvals.js";
import * as audit from "./pages/audit.js";
import * as channels from "./pages/channels.js";
import * as chat from "./pages/chat.js";
import * as profile from "./pages/profile.js";
import * as run from "./pages/run.js";
import * as runners from "./pages/runners.js";
import * as runs from "./pages/runs.js";
import * as schedules from "./pages/schedules.js";
import { askToSignIn, followLink } from "./pages/signin.js";
import * as tokens from "./pages/tokens.js";
import * as usage from "./pages/usage.js";
import { inbox } from "./parts/inbox.js";
import { button, empty, explain, toast } from "./parts/ui.js";

/** @type {{path: string, title: string, icon: IconName, scope: string, show: (page: Page) => Promise<void>}[]} */
const sections = [
  { path: "/chat", title: "Chat", icon: "chat", scope: "read", show: chat.show },
  { path: "/runs", title: "Runs", icon: "runs", scope: "read", show: (page) => (page.url.pathname === "/runs" ? runs : run).show(page) },
  { path: "/approvals", title: "Approvals", icon: "approvals", scope: "approve", show: approvals.show },
  { path: "/schedules", title: "Schedules", icon: "schedules", scope: "read", show: schedules.show },
  { path: "/profile", title: "Agents", icon: "agents", scope: "read", show: profile.show },
  { path: "/runners", title: "Runners", icon: "runners", scope: "read", show: runners.show },
  { path: "/channels", title: "Channels", icon: "channels", scope: "read", show: channels.show },
  { path: "/usage", title: "Usage", icon: "usage", scope: "read", show: usage.show },
  { path: "/audit", title: "Audit", icon: "audit", scope: "read", show: audit.show },
  { path: "/tokens", title: "Tokens", icon: "tokens", scope: "admin", show: tokens.show },
];

const theme = document.documentElement.dataset;
theme.theme = localStorage.getItem("reins.theme") ?? "";

function switchTheme() {
  const dark = theme.theme ? theme.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("reins.theme", theme.theme = dark ? "light" : "dark");
}

/** @param {Info} info */
function open(info) {
  const can = (/** @type {string} */ scope) => info.scopes.includes(scope);
  const allowed = sections.filter((s) => can(s.scope));
  const waiting = h("span", { class: "count", hidden: true });
  const links = allowed.map((s) => h("a", { href: s.path }, icon(s.icon), h("span", {}, s.title), s.path === "/approvals" && waiting));
  const main = h("main", { id: "main", tabindex: -1 });
  fill(document.body, h("div", { class: "frame" },
    h("a", { class: "skip", href: "#main" }, "Skip to the page"),
    h("a", { class: "brand", href: "/" }, h("img", { src: "/console/icon.svg", alt: "" }), "Reins"),
    h("nav", { "aria-label": "Sections" }, links),
    h("div", { class: "account" },
      h("span", { title: `Reins ${info.version}` }, info.token_name),
      button([icon("theme")], switchTheme, { class: "quiet square", "aria-label": "Switch between light and dark" }),
      button([icon("leave")], () => signOut().then(() => location.assign("/")), { class: "quiet square", "aria-label": "Sign out" })),
    main));

  let section = allowed[0];
  const retitle = () => {
    waiting.hidden = inbox.pending.length === 0;
    fill(waiting, inbox.pending.length);
    document.title = `${waiting.hidden ? "" : `(${inbox.pending.length}) `}${section.title} · Reins`;
  };
  if (can("approve")) inbox.watch();
  inbox.addEventListener("change", retitle);

  let leaving = new AbortController();
  function show() {
    leaving.abort();
    const { signal } = (leaving = new AbortController());
    const url = new URL(location.href);
    const wanted = allowed.find((s) => url.pathname.startsWith(s.path));
    if (!wanted) history.replaceState(null, "", allowed[0].path);
    section = wanted ?? allowed[0];
    retitle();
    links.forEach((link, i) => link.setAttribute("aria-current", allowed[i] === section ? "page" : "false"));
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    const picker = document.activeElement instanceof HTMLSelectElement && document.activeElement.ariaLabel;
    const root = h("div", { class: "page" });
    // A picker draws its page anew at each arrow key, and must be there for the next.
    if (picker) {
      const drawn = new MutationObserver(() => {
        drawn.disconnect();
        if (document.activeElement === main) [...root.querySelectorAll("select")].find((s) => s.ariaLabel === picker)?.focus();
      });
      drawn.observe(root, { childList: true });
    }
    fill(main, root).focus({ preventScroll: true });
    main.scrollTo(0, 0);
    section.show({ root, signal, url: new URL(location.href), info, can }).catch((error) => {
      if (!signal.aborted) fill(root, empty("This page could not be shown", explain(error), button("Try again", show)));
    });
  }
  addEventListener("popstate", show);
  addEventListener("click", (event) => {
    const link = event.target instanceof Element && event.target.closest("a");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
    if (link.hash === "#main" && link.origin === location.origin) main.focus();
    else if (link.getAttribute("href")?.startsWith("/")) go(link.href);
    else return;
    event.preventDefault();
  });
  addEventListener("reins:signed-out", () => location.reload(), { once: true });
  show();
}

async function start() {
  let problem = await followLink();
  if (maybeSignedIn()) {
    try {
      open(await get("/api/info"));
      if (problem) toast(problem);
      return;
    } catch (error) {
      problem ||= error instanceof Refusal && error.status === 401 ? "Your session has ended. Sign in again." : explain(error);
    }
  }
  await askToSignIn(problem);
  open(await get("/api/info"));
}

start();
