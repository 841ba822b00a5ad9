// Rewrites models.json from the latest releases of the two catalogues that LICENSES credits.
// Run it as `node internal/model/known/update.mjs`. It needs npm and go.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";

/**
 * @typedef {{equals?: string, starts_with?: string, contains?: string, or?: Match[]}} Match
 * @typedef {number | {base: number, tiers: {start: number, price: number}[]}} Rate
 * @typedef {Record<string, Rate | undefined>} Rates
 * @typedef {{constraint?: {type: string, start_date?: string}, prices: Rates}} Period
 * @typedef {{when: {service_tier?: string, speed?: string}, prices: Rates}} Variant
 * @typedef {{id: string, match: Match, context_window?: number, prices: Rates | Period[], price_variants?: Variant[]}} Priced
 * @typedef {{id: string, context_window: number, can_reason: boolean, supports_attachments?: boolean,
 *   cost_per_1m_in: number, cost_per_1m_out: number}} Described
 * @typedef {Record<string, number | undefined>} Price
 * @typedef {{names: string[], prefixes?: string[], context_tokens?: number, price?: Price, long_from?: number, long_price?: Price,
 *   priority_factor?: number, images?: boolean, reasoning?: boolean}} Model
 */

// Each provider's name in Reins and in catwalk, and then in genai-prices.
const providers = { anthropic: "anthropic", openai: "openai", gemini: "google", groq: "groq", deepseek: "deepseek", mistral: "mistral", xai: "x-ai", openrouter: "openrouter" };
const rateNames = { input: "input_mtok", output: "output_mtok", cache_read: "cache_read_mtok", cache_write: "cache_write_mtok" };

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "reins-models-"));
execFileSync("npm", ["install", "--silent", "--ignore-scripts", "--prefix", scratch, "@pydantic/genai-prices"]);
const genaiPrices = createRequire(path.join(scratch, "index.js"))("@pydantic/genai-prices");
const genaiVersion = readJSON(path.join(scratch, "node_modules/@pydantic/genai-prices/package.json")).version;

// The command downloads the module even if it then fails because the module needs a newer Go.
const catwalkVersion = JSON.parse(spawnSync("go", ["mod", "download", "-json", "charm.land/catwalk@latest"], { cwd: scratch, encoding: "utf8" }).stdout).Version;
const moduleCache = execFileSync("go", ["env", "GOMODCACHE"], { encoding: "utf8" }).trim();
const catwalk = path.join(moduleCache, `charm.land/catwalk@${catwalkVersion}/internal/providers/configs`);

/** @param {string} file */
function readJSON(file) {
  return JSON.parse(fs.readFileSync(file, "utf8"));
}

/** @param {Match} match @returns {Match[]} */
const alternatives = (match) => match.or?.flatMap(alternatives) ?? [match];
/** @param {Rate | undefined} rate */
const base = (rate) => (typeof rate === "object" ? rate.base : rate);
/** @param {Rate | undefined} rate */
const long = (rate) => (typeof rate === "object" ? rate.tiers.at(-1)?.price : rate);
/** @param {Rates} rates @param {typeof base} pick @returns {Price} */
const price = (rates, pick) => Object.fromEntries(Object.entries(rateNames).map(([name, key]) => [name, pick(rates[key])]));

/** Today's rates. Where they vary by the hour, the dearest, so that a budget is never passed. @param {Priced} model */
function currentRates({ prices }) {
  if (!Array.isArray(prices)) return prices;
  const today = new Date().toISOString();
  const dated = prices.findLast(({ constraint }) => !constraint || (constraint.start_date ?? "9999") <= today);
  const periods = prices.filter((period) => period === dated || period.constraint?.type === "time_of_date");
  return periods.map((period) => period.prices).sort((a, b) => (base(b.input_mtok) ?? 0) - (base(a.input_mtok) ?? 0))[0];
}

/** @param {Priced} priced @returns {Model[]} */
function fromPriced(priced) {
  const rates = currentRates(priced);
  const input = base(rates.input_mtok);
  if (input === undefined || rates.output_mtok === undefined) return [];
  const matches = alternatives(priced.match);
  const prefixes = matches.flatMap((match) => match.starts_with ?? match.contains ?? []);
  const longFrom = typeof rates.input_mtok === "object" ? rates.input_mtok.tiers.at(-1)?.start : undefined;
  const faster = priced.price_variants?.findLast(({ when }) => ["priority", "fast"].includes(when.service_tier ?? when.speed ?? ""));
  const fasterInput = base(faster?.prices.input_mtok);
  return [{
    names: [...new Set([priced.id, ...matches.flatMap((match) => match.equals ?? [])].map((name) => name.toLowerCase()))],
    prefixes: prefixes.length ? prefixes : undefined,
    context_tokens: priced.context_window,
    price: price(rates, base),
    long_from: longFrom,
    long_price: longFrom ? price(rates, long) : undefined,
    priority_factor: fasterInput && input ? Math.round(100 * fasterInput / input) / 100 : undefined,
  }];
}

/** Adds a model's abilities, and the model itself if genai-prices lacks it. @param {Model[]} models @param {Described} described */
function describe(models, described) {
  const name = described.id.toLowerCase();
  let model = models.find(({ names }) => names.includes(name) || names.includes(name.replace(/-\d{8}$/, "")));
  if (!model) {
    // catwalk writes 0 for a price that it does not know.
    const known = described.cost_per_1m_in > 0 && described.cost_per_1m_out > 0;
    model = { names: [name], price: known ? { input: described.cost_per_1m_in, output: described.cost_per_1m_out } : undefined };
    models.push(model);
  }
  model.context_tokens ??= described.context_window;
  model.images = described.supports_attachments;
  model.reasoning = described.can_reason;
}

const sections = Object.entries(providers).map(([name, id]) => {
  /** @type {Model[]} */
  const models = genaiPrices.findProvider({ providerId: id }).models.flatMap(fromPriced);
  const file = path.join(catwalk, `${name}.json`);
  for (const described of fs.existsSync(file) ? readJSON(file).models : []) describe(models, described);
  return `"${name}": [\n${models.map((model) => JSON.stringify(model)).join(",\n")}\n]`;
});
const sources = `"sources": "genai-prices ${genaiVersion} and catwalk ${catwalkVersion}"`;
fs.writeFileSync(new URL("models.json", import.meta.url), `{\n${[sources, ...sections].join(",\n")}\n}\n`);
fs.rmSync(scratch, { recursive: true });
