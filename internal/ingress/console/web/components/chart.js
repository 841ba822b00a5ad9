// Charts are redrawn at their actual width instead of being scaled, so their text stays the same size as the page's.

import { h, setChildren, svg } from "../dom.js";

const height = 190;
const top = 10;
const bottom = 24;
const left = 46;
const right = 10;

/**
 * @typedef {{x: (share: number) => number, y: (value: number) => number, width: number}} Scale
 * @typedef {{about: string, ticks: number[], format: (value: number) => string, first: string, last: string}} Axes
 */

/** @param {Axes} axes @param {(scale: Scale) => SVGElement[]} marks */
function chart({ about, ticks, format, first, last }, marks) {
  const element = h("div", { class: "chart" });
  new ResizeObserver(() => {
    const width = element.clientWidth - left - right;
    const low = ticks[0];
    const high = Math.max(...ticks);
    if (width <= 0) return;
    /** @type {Scale} */
    const s = { width, x: (share) => left + share * width, y: (value) => top + (height - top - bottom) * (1 - (value - low) / (high - low)) };
    setChildren(element, svg("svg", { width: element.clientWidth, height, role: "img", "aria-label": about },
      ticks.map((tick) => svg("line", { class: "grid", x1: left, x2: s.x(1), y1: s.y(tick), y2: s.y(tick) })),
      ticks.map((tick) => svg("text", { x: left - 8, y: s.y(tick) + 4, "text-anchor": "end" }, format(tick))),
      svg("text", { x: left, y: height - 5 }, first), svg("text", { x: s.x(1), y: height - 5, "text-anchor": "end" }, last),
      marks(s)));
  }).observe(element);
  return element;
}

/** Returns round axis values that cover a range. @param {number} low @param {number} high */
function ticksFor(low, high) {
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5].find((n) => n * power >= rough) ?? 10) * power;
  const from = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - from + 1 }, (_, i) => Number(((from + i) * step).toPrecision(6)));
}

/** @param {string} about @param {{value: number, label: string, title: string}[]} points oldest first */
export function lineChart(about, points) {
  const values = points.map((p) => p.value);
  const low = Math.min(...values);
  const ticks = ticksFor(low, Math.max(...values, low + 40));
  return chart({ about, ticks, format: String, first: points[0].label, last: points.at(-1)?.label ?? "" }, ({ x, y }) => {
    const at = points.map((p, i) => [x(i / Math.max(1, points.length - 1)), y(p.value)]);
    return [
      svg("polygon", { class: "area", points: [[x(0), y(ticks[0])], ...at, [at[at.length - 1][0], y(ticks[0])]].join(" ") }),
      svg("polyline", { class: "line", points: at.join(" ") }),
      ...at.map(([cx, cy], i) => svg("circle", { class: i === at.length - 1 ? "point last" : "point", cx, cy, r: 4 },
        svg("title", {}, points[i].title))),
    ];
  });
}

/**
 * @param {string} about @param {{label: string, parts: {series: number, value: number, title: string}[]}[]} bars
 * @param {(value: number) => string} format @param {{value: number, label: string}} [limit] drawn as a line
 */
export function barChart(about, bars, format, limit) {
  const highest = Math.max(...bars.map((bar) => bar.parts.reduce((sum, part) => sum + part.value, 0)), limit?.value ?? 0);
  const axes = { about, ticks: ticksFor(0, Math.max(highest, 0.004)), format, first: bars[0].label, last: bars.at(-1)?.label ?? "" };
  return chart(axes, ({ x, y, width }) => [
    ...bars.flatMap(({ parts }, i) => {
      let base = 0;
      return parts.map(({ series, value, title }) => svg("rect", {
        class: `series-${series}`, x: x((i + 0.15) / bars.length), width: 0.7 * width / bars.length,
        height: Math.max(1, y(base) - y(base + value)), y: Math.min(y(0) - 1, y(base += value)), rx: 1.5,
      }, svg("title", {}, title)));
    }),
    ...(limit ? [
      svg("line", { class: "limit", x1: x(0), x2: x(1), y1: y(limit.value), y2: y(limit.value) }),
      svg("text", { class: "limit", x: x(0) + 4, y: y(limit.value) + 15 }, limit.label),
    ] : []),
  ]);
}

/** A labelled progress bar. share runs from 0 to 1. @param {Node | string} label @param {string} figure @param {number} share @param {string} [tone] */
export function meter(label, figure, share, tone = "") {
  const bar = h("span");
  bar.style.width = `${Math.min(100, 100 * share)}%`;
  return h("div", { class: `meter ${tone}` }, h("span", {}, label), h("b", {}, figure), h("div", { "aria-hidden": "true" }, bar));
}
