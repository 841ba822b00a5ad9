import { signIn } from "../api.js";
import { h, setChildren } from "../dom.js";
import { errorText, field, form, note } from "../components/ui.js";

const linkCode = () => location.pathname === "/signin" && location.hash.slice(1);

// Pasting a sign-in link while on /signin changes only the URL's fragment, which does not reload the page.
addEventListener("hashchange", () => linkCode() && location.reload());

/** Signs in with the link in the address bar, if there is one. Returns an error message, or "". */
export async function followLink() {
  const code = linkCode();
  if (!code) return "";
  history.replaceState(null, "", "/");
  return signIn(code).then(() => "", errorText);
}

/**
 * Returns once the person has signed in with a token.
 * @param {string} problem an error message to show above the form
 */
export async function askToSignIn(problem) {
  await new Promise((resolve) => {
    const token = h("input", { type: "password", class: "mono", autocomplete: "current-password", spellcheck: "false" });
    setChildren(document.body, h("main", { class: "signin" }, h("div", { class: "card" },
      h("img", { src: "/console/icon.svg", alt: "" }),
      h("h1", {}, "Sign in to Reins"),
      problem && note("wait", problem),
      form(() => signIn(token.value).then(resolve), field("Token", token), h("button", { class: "primary" }, "Sign in")),
      h("small", {}, "The token is in ", h("code", {}, "~/.reins/token"), ". Or run ",
        h("code", {}, "reins console"), " for a link that signs you in."))));
    token.focus();
  });
}
