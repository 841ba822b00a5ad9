// Renders a model's Markdown directly to elements. HTML stays text, links may only use
// http, https or mailto, and an image becomes a link, so the browser fetches nothing.

import { h } from "../dom.js";

// Text beyond these limits is shown without formatting.
const maxLength = 200_000;
const maxDepth = 8;
const maxParts = 10_000; // lines and table cells

// No two parts of a pattern may match the same characters, or backtracking on a long line takes minutes.
const fence = /^\s*(`{3,}|~{3,}(?!~))[^`]*$/;
const title = /^(#{1,6})\s(.*)$/s;
const rule = /^ {0,3}(?:-{3,}|\*{3,}|_{3,})\s*$/;
const item = /^( *)([-*+]|\d{1,9}[.)])[ \t]+/;
const divider = /^[ |:-]*$/;

/** @param {string} text @returns {Node[]} */
export const markdown = (text) =>
  (text.length > maxLength || text.split(/[\n|]/).length > maxParts ? [h("p", { class: "verbatim" }, text)] : blocks(text.split(/\r?\n/), 0));

/** @param {string} line */
const expandTabs = (line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length));

/** @param {string[]} lines @param {number} depth @returns {Node[]} */
function blocks(lines, depth) {
  if (depth > maxDepth) return [h("p", { class: "verbatim" }, lines.join("\n"))];
  const nodes = [];
  let i = 0;
  /** Consumes lines for as long as they pass the test. @param {(line: string) => unknown} fits */
  const take = (fits) => {
    const from = i;
    while (i < lines.length && fits(lines[i])) i++;
    return lines.slice(from, i);
  };
  const atTable = () => lines[i].includes("|") && divider.test(lines[i + 1] ?? "") && /\|/.test(lines[i + 1]) && /-/.test(lines[i + 1]);
  const startsBlock = (/** @type {string} */ line) =>
    fence.test(line) || title.test(line) || rule.test(line) || item.test(expandTabs(line)) || line.startsWith(">") || atTable();

  while (i < lines.length) {
    const line = lines[i];
    let m;
    if (!line.trim()) {
      i++;
    } else if ((m = fence.exec(line))) {
      const mark = m[1];
      i++;
      nodes.push(h("pre", { tabindex: 0 },
        h("code", {}, take((l) => !l.trim().startsWith(mark) || l.trim().replaceAll(mark[0], "") !== "").join("\n"))));
      i++;
    } else if ((m = title.exec(line))) {
      nodes.push(h(m[1].length < 3 ? "h3" : "h4", {}, inline(m[2].trim(), depth)));
      i++;
    } else if (rule.test(line)) {
      nodes.push(h("hr"));
      i++;
    } else if (line.startsWith(">")) {
      nodes.push(h("blockquote", {}, blocks(take((l) => l.startsWith(">")).map((l) => l.replace(/^> ?/, "")), depth + 1)));
    } else if ((m = item.exec(expandTabs(line)))) {
      const indent = m[1].length;
      const numbered = /\d/.test(m[2]);
      const list = numbered ? h("ol", { start: parseInt(m[2], 10) }) : h("ul");
      while ((m = item.exec(expandTabs(lines[i] ?? ""))) && m[1].length <= indent + 1 && /\d/.test(m[2]) === numbered) {
        const width = m[0].length;
        const first = expandTabs(lines[i++]).slice(width);
        const rest = take((l) => !l.trim() || expandTabs(l).search(/\S/) > indent + 1).map(expandTabs).map((l) => l.slice(Math.min(width,
          Math.max(0, l.search(/\S/)))));
        list.append(h("li", {}, blocks([first, ...rest], depth + 1)));
      }
      nodes.push(list);
    } else if (atTable()) {
      const [head, , ...rows] = take((l) => l.includes("|")).map((l) => l.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/));
      const row = (/** @type {string[]} */ cells, /** @type {"th" | "td"} */ tag) =>
        h("tr", {}, cells.map((c) => h(tag, {}, inline(c.trim(), depth))));
      nodes.push(h("div", { class: "table" }, h("table", {}, h("thead", {}, row(head, "th")), h("tbody", {}, rows.map((r) => row(r, "td"))))));
    } else {
      i++;
      nodes.push(h("p", { class: "verbatim" }, inline([line, ...take((l) => l.trim() && !startsBlock(l))].join("\n"), depth)));
    }
  }
  return nodes;
}

// Each alternative is bounded, which keeps the search linear in the text.
const spans = new RegExp([
  /\\(?<escaped>[\\`*_[\]()#|~>!-])/,
  /(?<ticks>`{1,3})(?<code>[^`\n][^\n]{0,500}?)\k<ticks>(?!`)/,
  /\*\*(?<strong>\S[^\n]{0,500}?)\*\*(?!\*)/,
  /~~(?<struck>\S[^\n]{0,500}?)~~/,
  /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_][^\n]{0,500}?)(?<!\s)\k<mark>(?![\w*])/,
  /!?\[(?<label>[^[\]\n]{0,300})\]\((?<target>(?:https?:\/\/|mailto:)(?:[^\s()]|\([^\s()]{0,100}\)){1,2000})\)/,
  /(?<bare>https?:\/\/(?:[^\s<>()]|\([^\s<>()]{0,100}\)){1,2000}(?<![.,;:!?'"*_]))/,
].map((pattern) => pattern.source).join("|"), "g");

/** @param {string} text @param {number} depth @returns {(Node | string)[]} */
function inline(text, depth) {
  if (depth > maxDepth) return [text];
  const nodes = [];
  let at = 0;
  for (const match of text.matchAll(spans)) {
    const { escaped, code, strong, struck, em, label, target, bare } = match.groups ?? {};
    const href = target ?? bare;
    nodes.push(text.slice(at, match.index), escaped
      ?? (code && h("code", {}, code))
      ?? (href && h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label || href))
      ?? h(strong ? "strong" : struck ? "del" : "em", {}, inline(strong ?? struck ?? em, depth + 1)));
    at = match.index + match[0].length;
  }
  return [...nodes, text.slice(at)];
}
