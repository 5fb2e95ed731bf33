// What falls due when, and whether all is well.

import { get } from "./api.js";
import { bars, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { compact, count, localTime, relative, span, zone } from "./format.js";
import { sentences, t } from "./language.js";
import { Feed, server } from "./live.js";
import { banner, card, choices, empty, nothingHeld, pill, placeholder, strong, table } from "./parts.js";
import { here, link, place } from "./place.js";
import { edgesOf, ranges } from "./ranges.js";

const behind = 5000;
const shownRefusals = 10;

function chosenRange() {
  const { range } = place().query;
  return Object.hasOwn(ranges, range) ? ranges[range] : ranges["1h"];
}

// The chart is what a busy store is slowest to give, so its failure does not hide the rest.
async function load(_, signal) {
  const o = await get("overview", {}, { signal });
  if (!o.store.readable) return o;
  const range = chosenRange();
  const edges = edgesOf(range, o.now);
  const due = await get("histogram", { edges: edges.join() }, { signal }).catch((error) => ({ error }));
  return { ...o, due: { ...due, range, edges } };
}

export function overview() {
  const feed = new Feed(load);
  function draw() {
    const o = feed.value;
    if (!o) return placeholder(feed);
    const fresh = !feed.error && !server.error;
    return [
      warnings(o), tiles(o), dueCard(o),
      h("div", { class: "pair" }, levelsCard(o), h("div", { class: "stack" }, healthCard(o, fresh), refusalsCard(o))),
    ];
  }
  return { feeds: [feed], draw };
}

function warnings(o) {
  const to = (href, text) => h("a", { href }, text);
  return [
    o.store.trouble && banner("bad", t("The store is failing."),
      t("Delayed sends are refused until it works again: {0}", o.store.trouble)),
    o.not_serving && banner("bad", t("This replica is not ready."), o.not_serving),
    o.overdue_ms > behind && banner("bad", t("Releases are behind."), sentences(
      t("The oldest due message has waited {0}.", span(o.overdue_ms)),
      t("Check the brokers and the recent refusals below. Nothing is lost while it waits."))),
    o.parked > 0 && banner("warn", t("Some messages could not be delivered."),
      to(link("parked"), t("See {0} parked message(s)", o.parked))),
    o.unconfirmed > 0 && banner("warn", t("A broker has not flushed or replicated some releases."),
      to(link("messages", { state: "unconfirmed" }), t("See {0} unconfirmed release(s)", o.unconfirmed))),
    o.paused_topics.length > 0 && banner("warn", t("Some topics release nothing."),
      to(link("topics"), t("See {0} paused topic(s)", o.paused_topics.length))),
  ];
}

const tile = (id, name, value, note, values) => h("section", { class: "card tile", id },
  h("h2", {}, name), h("b", {}, value), h("p", {}, note), values && sparkline(values));

function heldTile(o) {
  if (!o.store.readable) return tile("held", t("Held"), t("unknown"), t("The store cannot be read"));
  const next = o.next_due ? t("First due: {0}", relative(o.next_due, o.now)) : t("Nothing is waiting");
  return tile("held", t("Held"), count(o.held), next);
}

function rateTile(o, field, name) {
  const values = o.seconds.map((s) => s[field]);
  const sum = (some) => some.reduce((a, b) => a + b);
  const rate = [compact(sum(values.slice(-10)) / 10), " ", h("small", {}, t("a second"))];
  return tile(field, name, rate, t("{0} in the last minute", sum(values)), values);
}

function latenessTile({ lateness, seconds }) {
  const note = lateness.released
    ? t("Half within {0}, all within {1}", span(lateness.p50_ms), span(lateness.max_ms))
    : t("Nothing released in the last minute");
  const p99 = lateness.released ? span(lateness.p99_ms) : "–";
  return tile("lateness", t("Lateness, 99% within"), p99, note, seconds.map((s) => s.max_ms));
}

const tiles = (o) => h("div", { class: "tiles" },
  heldTile(o), rateTile(o, "accepted", t("Accepted")), rateTile(o, "released", t("Released")), latenessTile(o));

function dueCard(o) {
  const links = Object.entries(ranges)
    .map(([key, range]) => [range.name(), here({ range: key }), range === chosenRange()]);
  return card("due", t("What falls due when"), choices(t("Range"), links), dueChart(o));
}

function dueChart({ store, held, due }) {
  if (!store.readable) return empty(t("The store cannot be read"));
  if (held === 0) return nothingHeld();
  if (due.error) return empty(t("The chart cannot be loaded"), due.error.message);
  const items = due.counts.map((value, i) => {
    const [from, until] = due.edges.slice(i, i + 2);
    const hasRoom = i < 0.92 * due.counts.length;
    return {
      key: from,
      value,
      tip: t("{0} message(s) due from {1} to {2}", value, localTime(from), localTime(until)),
      link: link("messages", { due_after: from, due_before: until - 1 }),
      label: hasRoom && due.range.label(new Date(from), i),
    };
  });
  const notes = [
    due.earlier > 0 && t("{0} due earlier", due.earlier),
    due.later > 0 && t("{0} due later", due.later),
    t("times in {0}", zone),
  ];
  return [bars(items), h("p", { class: "foot" }, notes.filter(Boolean).join(" · "))];
}

function levelsCard(o) {
  const known = o.store.readable;
  const most = Math.max(...o.levels.map((l) => l.held), 1);
  const last = o.levels.findLast((l) => l.delay);
  const used = o.levels.filter((l) => l.held + l.parked + l.unconfirmed > 0);
  const held = (l) => (l.held ? h("a", { href: link("messages", { level: l.level }) }, count(l.held)) : "0");
  const columns = [
    [t("Level"), (l) => l.level, "number"],
    [t("Up to"), (l) => (l === last ? t("{0}, or longer", l.delay) : l.delay ?? "–")],
    ["", (l) => known && h("meter", { max: most, value: l.held, "aria-hidden": "true" }), "wide"],
    [t("Held"), (l) => (known ? held(l) : t("unknown")), "number"],
    [t("First due"), (l) => (known && l.next_due ? relative(l.next_due, o.now) : "–"), "number"],
  ];
  return card("levels", t("Levels"), known && h("small", {}, t("{0} of {1} in use", used.length, o.levels.length)),
    table(columns, o.levels, (l) => ({ key: l.level, class: !l.held && "idle" })));
}

// Unless the overview is fresh, nothing is known to be up.
function healthCard(o, fresh) {
  const { kind, shards, leading, trouble } = o.store;
  const state = (problem) => {
    if (!fresh) return pill("plain", t("unknown"));
    return problem ? pill("bad", t("down")) : pill("good", t("up"));
  };
  const row = (name, detail, problem) => h("li", {},
    h("div", {}, strong(name), " ", h("small", {}, detail), problem && h("p", {}, problem)), state(problem));
  const embedded = o.upstream[0]?.addr === "embedded";
  const peer = (p) =>
    row(p.broker ? t("Broker {0}", p.broker) : t("Name server"), embedded ? t("embedded") : p.addr, p.trouble);
  const store = kind === "redis" ? t("Redis, leading {0} of {1} shards", leading, shards) : "Pebble";
  return card("health", t("Health"), h("a", { href: link("clients") }, t("{0} connection(s)", o.connections)),
    h("ul", { class: "rows" },
      row(t("Store"), store, trouble), o.upstream.filter((p) => p.broker || !embedded).map(peer)));
}

function refusalsCard(o) {
  const row = (r) => {
    const details = [r.group, relative(r.at, o.now), r.times > 1 && t("{0} times", r.times)];
    return h("li", { key: JSON.stringify([r.topic, r.group, r.reason]) },
      h("div", {}, strong(r.topic), " ", h("small", {}, details.filter(Boolean).join(" · ")), h("p", {}, r.remark)),
      pill("warn", reasonName(r.reason)));
  };
  return card("refusals", t("Recent refusals"), null, o.refusals.length
    ? h("ul", { class: "rows" }, o.refusals.slice(0, shownRefusals).map(row))
    : empty(t("No delayed send has been refused"), t("A refused send will show here, with the reason.")));
}

const reasonName = (reason) => ({
  malformed: t("malformed"), too_far: t("too far"), batch: t("batch"), transaction: t("transaction"),
  tombstone: t("tombstone"), timer: t("timer"), too_late: t("too late"), size: t("size"), topic: t("topic"),
  queue: t("queue"), account: t("account"), upstream: t("upstream"), store: t("store"), release: t("release"),
})[reason] ?? reason;
