// What falls due when, and whether all is well.

import { get } from "./api.js";
import { bars, sparkline } from "./chart.js";
import { banner, card, empty, fill, h, pill, table } from "./dom.js";
import { clock, compact, count, localTime, plural, relative, span, zone } from "./format.js";

const minute = 60000;
const day = (t) => t.toLocaleDateString("en", { month: "short", day: "numeric" });

const ranges = {
  "1 hour": { minutes: 1, buckets: 60, every: 10, label: clock },
  "1 day": { minutes: 30, buckets: 48, every: 8, label: clock },
  "7 days": { minutes: 180, buckets: 56, every: 8, label: day },
  "40 days": { minutes: 1440, buckets: 40, every: 5, label: day },
  "1 year": { minutes: 10080, buckets: 53, every: 9, label: day },
};
let range = "1 hour";

// start rounds now down to a step of the local day.
function start(now, minutes) {
  const t = new Date(now);
  t.setHours(0, Math.floor((t.getHours() * 60 + t.getMinutes()) / minutes) * minutes, 0, 0);
  return t;
}

export function overview(_, refresh) {
  const element = h("div", { class: "stack" });
  async function load() {
    const o = await get("overview");
    const shape = ranges[range];
    const due = o.store.readable &&
      await get("histogram", { from: start(o.now, shape.minutes).toISOString(), step: `${shape.minutes}m`, buckets: shape.buckets });
    const focused = element.querySelector(".ranges :focus");
    fill(element, warnings(o), tiles(o), due && dueCard(o, due, shape, refresh),
      h("div", { class: "pair" }, levelsCard(o), h("div", { class: "stack" }, healthCard(o), refusalsCard(o))));
    if (focused) element.querySelector('.ranges [aria-pressed="true"]')?.focus();
  }
  return { element, load };
}

function warnings(o) {
  const link = (href, text) => h("a", { href }, text);
  return [
    o.store.trouble && banner("bad", "The store is failing.", `Delayed sends are refused until it is mended: ${o.store.trouble}`),
    o.overdue_ms > 5000 && banner("bad", `Releases are ${span(o.overdue_ms)} behind.`, "Check the brokers and the recent refusals below. Nothing is lost while it waits."),
    o.parked > 0 && banner("warn", `${plural(o.parked, "message")} parked.`, link("#/parked", "Read why"), ", and then retry or cancel."),
    o.unconfirmed > 0 && banner("warn", `${plural(o.unconfirmed, "release")} unconfirmed.`,
      link("#/messages?state=unconfirmed", "Copies are kept"), " in case a broker loses what it has not yet flushed or replicated."),
    o.paused_topics.length > 0 && banner("warn", `${plural(o.paused_topics.length, "topic")} paused.`, "Nothing is released there until you ", link("#/topics", "resume"), "."),
  ];
}

function tiles(o) {
  const tile = (id, name, value, note, values) =>
    h("section", { class: "card tile", id }, h("h2", {}, name), h("b", {}, value), h("p", {}, note), values && sparkline(values));
  const rate = (field, name) => {
    const values = o.seconds.map((s) => s[field]);
    const sum = (some) => some.reduce((a, b) => a + b);
    return tile(field, name, [compact(sum(values.slice(-10)) / 10), h("small", {}, " a second")], `${count(sum(values))} in the last minute`, values);
  };
  const late = o.lateness;
  const next = o.next_due ? `The first ${o.next_due < o.now ? "was" : "is"} due ${relative(o.next_due, o.now)}` : "Nothing is waiting";
  return h("div", { class: "tiles" },
    o.store.readable ? tile("held", "Held", count(o.held), next) : tile("held", "Held", "–", "The store cannot be read"),
    rate("accepted", "Accepted"),
    rate("released", "Released"),
    tile("lateness", "Lateness, 99% within", late.released ? span(late.p99_ms) : "–",
      late.released ? `Half within ${span(late.p50_ms)}, all within ${span(late.max_ms)}` : "Nothing released in the last minute", o.seconds.map((s) => s.max_ms)));
}

function dueCard(o, due, shape, refresh) {
  const choose = (name) => {
    range = name;
    refresh();
  };
  const choices = h("div", { class: "ranges", role: "group", "aria-label": "Range" },
    Object.keys(ranges).map((name) => h("button", { type: "button", "aria-pressed": String(name === range), onclick: () => choose(name) }, name)));
  if (o.held === 0) {
    return card("What falls due when", choices,
      empty("Nothing is held", "Point a producer's name-server address at tminus, or try ", h("code", {}, "tminus send --topic orders --delay 30m hello")));
  }
  const items = due.counts.map((value, i) => {
    const from = new Date(due.from).getTime() + i * due.step_ms;
    return {
      value,
      tip: `${plural(value, "message")} due in the ${span(shape.minutes * minute)} from ${localTime(from)}`,
      link: `#/messages?due_after=${from}&due_before=${from + due.step_ms - 1}`,
      label: i % shape.every === 0 && shape.label(new Date(from)),
    };
  });
  const outside = [due.earlier > 0 && `${count(due.earlier)} due earlier`, due.later > 0 && `${count(due.later)} due later`, `times in ${zone}`];
  return card("What falls due when", choices, bars(items), h("p", { class: "foot" }, outside.filter(Boolean).join(" · ")));
}

function levelsCard(o) {
  const most = Math.max(...o.levels.map((l) => l.held), 1);
  const last = o.levels.findLast((l) => l.delay);
  const used = o.levels.filter((l) => l.held + l.parked + l.unconfirmed > 0);
  return card("Levels", h("small", {}, `${used.length} of ${o.levels.length} in use`), h("div", { class: "levels" }, table([
    ["Level", (l) => l.level, "number"],
    ["Up to", (l) => (l.delay ?? "–") + (l === last ? ", or longer" : "")],
    ["", (l) => h("meter", { max: most, value: l.held, "aria-hidden": "true" }), "wide"],
    ["Held", (l) => (l.held ? h("a", { href: `#/messages?level=${l.level}` }, count(l.held)) : "0"), "number"],
    ["First due", (l) => (l.next_due ? relative(l.next_due, o.now) : "–"), "number"],
  ], o.levels, (l) => ({ class: l.held ? undefined : "idle" }))));
}

function healthCard(o) {
  const { kind, shards, leading, trouble } = o.store;
  const row = (name, detail, problem) =>
    h("li", {}, h("div", {}, h("strong", {}, name), " ", h("small", {}, detail), problem && h("p", {}, problem)), problem ? pill("bad", "down") : pill("good", "up"));
  const embedded = o.upstream[0].addr === "embedded";
  const peers = o.upstream.filter((p) => p.broker || !embedded).map((p) =>
    row(p.broker ? `Broker ${p.broker}` : "Name server", embedded ? "embedded" : p.addr, p.trouble));
  return card("Health", h("a", { href: "#/clients" }, plural(o.connections, "connection")),
    h("ul", { class: "rows", id: "health" }, row("Store", kind === "redis" ? `Redis, leading ${leading} of ${plural(shards, "shard")}` : "Pebble", trouble), peers));
}

function refusalsCard(o) {
  const row = (r) => h("li", {},
    h("div", {}, h("strong", {}, r.topic), " ", h("small", {}, `${r.group}, ${relative(r.at, o.now)}${r.times > 1 ? `, ${plural(r.times, "time")}` : ""}`), h("p", {}, r.remark)),
    pill("warn", r.reason.replace("_", " ")));
  return card("Recent refusals", null, o.refusals.length
    ? h("ul", { class: "rows", id: "refusals" }, o.refusals.slice(0, 10).map(row))
    : empty("No delayed send has been refused", "One that cannot be honoured will show here, with the reason."));
}
