// All elements are created in this file. A string always becomes text, never HTML.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: never) => unknown)>} Attributes */

/**
 * Creates an element. An on… attribute adds a listener. An attribute that is false or undefined is omitted.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {Child[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export const h = (tag, attributes, ...children) => configure(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} [attributes] @param {Child[]} children */
export const svg = (tag, attributes, ...children) => configure(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @template {Element} E @param {E} element @param {Attributes | undefined} attributes @param {Child[]} children */
function configure(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  return setChildren(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} E @param {E} element @param {Child[]} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child !== false && child !== null && child !== undefined) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/**
 * Replaces only the children that have changed. Use it for content that is redrawn often,
 * so that the focus, a text selection or a click in progress survives the redraw.
 * @template {Element} E @param {E} element @param {Child[]} children
 */
export function patchChildren(element, ...children) {
  const current = [...element.childNodes];
  const wanted = [...h("div", {}, ...children).childNodes];
  wanted.forEach((node, i) => {
    if (!current[i]) element.append(node);
    else if (!current[i].isEqualNode(node)) current[i].replaceWith(node);
  });
  for (const node of current.slice(wanted.length)) node.remove();
  return element;
}

const icons = {
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  runs: "M4 6h2m4 0h10M4 12h2m4 0h10M4 18h2m4 0h10",
  approvals: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  schedules: "M3.5 12a8.5 8.5 0 1 0 17 0 8.5 8.5 0 1 0-17 0M12 7v5l3.5 2",
  agents: "M4 17a9 9 0 1 1 16 0M12 14l4-6M11 14h2",
  runners: "M4 4h16v7H4zM4 13h16v7H4zM7.5 7.5h1m-1 9h1",
  channels: "M9 3v5m6-5v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  usage: "M5 20v-7m7 7V4m7 16V9",
  audit: "M6 3h9l4 4v14H6zM10 12h5m-5 4h5",
  tokens: "M4 15.5a4 4 0 1 0 8 0 4 4 0 1 0-8 0M11 12.5l9-8.5m-3.5 3.5l2.5 2.5",
  up: "M4 11h3v9H4zM7 11l4-7c2 0 2.5 1.5 2 3l-.5 2.5H19c1 0 1.5 1 1.2 2L18.5 19c-.2.6-.8 1-1.5 1H7",
  down: "M4 13h3V4H4zM7 13l4 7c2 0 2.5-1.5 2-3l-.5-2.5H19c1 0 1.5-1 1.2-2L18.5 5c-.2-.6-.8-1-1.5-1H7",
  plus: "M12 5v14M5 12h14",
  attach: "M17 8v8a5 5 0 0 1-10 0V7a3.3 3.3 0 0 1 6.6 0v9a1.6 1.6 0 0 1-3.2 0V8",
  send: "M12 19V5m-6 6l6-6 6 6",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  leave: "M10 4H5v16h5m5-12l4 4-4 4m4-4H9",
};

/** @typedef {keyof typeof icons} IconName */

/** @param {IconName} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icons[name] }));

/** Goes to another page of the console. @param {string} href */
export function navigate(href) {
  history.pushState(null, "", href);
  dispatchEvent(new PopStateEvent("popstate"));
}
