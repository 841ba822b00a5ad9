import { signIn } from "../api.js";
import { fill, h } from "../dom.js";
import { explain, field, form, note } from "../parts/ui.js";

const linkCode = () => location.pathname === "/signin" && location.hash.slice(1);

// Going from /signin to a link loads no page.
addEventListener("hashchange", () => linkCode() && location.reload());

/** Signs in by the link that the person came with, if any. It returns what went wrong. */
export async function followLink() {
  const code = linkCode();
  if (!code) return "";
  history.replaceState(null, "", "/");
  return signIn(code).then(() => "", explain);
}

/**
 * Returns once the person has signed in with a token.
 * @param {string} problem what to tell them first
 */
export async function askToSignIn(problem) {
  await new Promise((resolve) => {
    const token = h("input", { type: "password", class: "mono", autocomplete: "current-password", spellcheck: "false" });
    fill(document.body, h("main", { class: "signin" }, h("div", { class: "card" },
      h("img", { src: "/console/icon.svg", alt: "" }),
      h("h1", {}, "Sign in to Reins"),
      problem && note("wait", problem),
      form(() => signIn(token.value).then(resolve), field("Token", token), h("button", { class: "primary" }, "Sign in")),
      h("small", {}, "The token is in ", h("code", {}, "~/.reins/token"), ". Or run ", h("code", {}, "reins console"), " for a link that signs you in."))));
    token.focus();
  });
}
