// Searching held messages, and the parked ones.

import { get, longPatience } from "./api.js";
import { purge, retryAll } from "./bulk.js";
import { h } from "./dom.js";
import { retry } from "./edit.js";
import { filterForm, readFilter, respell } from "./filter.js";
import { localTime, relative, withLocalTimes, zone } from "./format.js";
import { sentences, t } from "./language.js";
import { Listing, mostRows, pageSize, wantedRows } from "./listing.js";
import { Feed, now } from "./live.js";
import { banner, button, card, copyable, empty, heading, nothingHeld, placeholder, table } from "./parts.js";
import { here, place } from "./place.js";
import { statePills, unconfirmedAdvice } from "./state.js";
import { timeline } from "./timeline.js";

export function messages(query) {
  const filter = readFilter(query);
  const view = search(filter, query.cursor);
  const draw = () => [
    heading(t("Messages"),
      t("Find one by its key, its id or its timer's name, and open it to cancel or reschedule it.")),
    filterForm(filter, false, view.reload),
    filter.state === "unconfirmed" && banner("warn", t("These have been delivered."), unconfirmedAdvice()),
    view.draw(Object.keys(filter).length > 0 ? noMatch(filter) : nothingHeld()),
  ];
  return { feeds: view.feeds, draw };
}

export function parked(query) {
  const filter = readFilter({ ...query, state: "parked" });
  const view = search(filter, query.cursor);
  const nothingParked = () => empty(t("Nothing is parked"),
    t("A message that the broker keeps refusing would wait here, until you retry or cancel it."));
  const draw = () => [
    heading(t("Parked"), t("These could not be delivered. They never expire: fix the cause, and retry.")),
    filterForm(filter, true, view.reload),
    view.draw(Object.keys(filter).length > 1 ? noMatch(filter) : nothingParked()),
  ];
  return { feeds: view.feeds, draw };
}

const noMatch = ({ key }) => empty(t("No held message matches"), key && sentences(
  t("Keys, ids and names must match in full."),
  t("For one that has been delivered or cancelled, see the history below.")));

// search is what the two views share: the rows, their count and, for a key, its history.
function search(filter, cursor) {
  const listing = new Listing(filter, cursor);
  const counts = new Feed((_, signal) => countMatches(filter, { signal, timeout: longPatience }));
  const history = filter.key && new Feed(async (before, signal) => {
    const answer = await get("history", { id: filter.key, topic: filter.topic }, { signal });
    if (!before && answer.events.length === 0) await correctSpelling(filter.key);
    return answer;
  });

  const results = (nothing) => {
    if (!listing.value) return placeholder(listing);
    if (listing.value.rows.length === 0) return [nothing, cursor && foot(listing, cursor)];
    return [head(filter, counts), rows(filter, listing.value.rows), foot(listing, cursor)];
  };
  const draw = (nothing) => [
    h("section", { class: "card", id: "results" }, results(nothing)),
    history && card("history", t("History of {0}", filter.key), null, timeline(history, true)),
  ];
  return { feeds: [listing, counts, history].filter(Boolean), draw, reload: () => listing.reload() };
}

async function correctSpelling(key) {
  const found = await respell(key);
  if (found !== key && place().query.key?.trim() === key) location.replace(here({ key: found }));
}

async function countMatches(filter, limits) {
  const all = await get("count", filter, limits);
  if (filter.state) return { ...all, parked: filter.state === "parked" ? all.count : 0 };
  return { ...all, parked: (await get("count", { ...filter, state: "parked" }, limits)).count };
}

function head(filter, { value, error }) {
  if (!value || error) {
    return h("div", { class: "head" }, h("h2", { id: "count" }, error ? t("The count is unknown") : t("Counting…")));
  }
  const purgeable = Object.keys(filter).length > 0 && value.count > value.unconfirmed;
  return h("div", { class: "head" }, h("h2", { id: "count" }, t("{0} message(s)", value.count)),
    h("div", { class: "actions" },
      value.parked > 0 && button(t("Retry {0} parked…", value.parked), () => retryAll(filter), { id: "retry-all" }),
      purgeable && button(t("Cancel all of these…"), () => purge(filter), { id: "purge", class: "danger" })));
}

function rows(filter, all) {
  const isParked = filter.state === "parked";
  const some = (field) => all.some((m) => m[field]);
  const retryButton = (m) => !m.gone && m.state === "parked" && button(t("Retry"), () => retry(m), { class: "retry" });
  const columns = [
    [t("Message id"), (m) => copyable(m.unique_key, h("a", { href: here({ open: m.id }) }, m.unique_key)), "id mono"],
    [t("Topic"), (m) => m.topic, "wrap"],
    [t("Keys"), (m) => m.keys?.join(" ") ?? "–", "wrap"],
    some("timer") && [t("Timer name"), (m) => m.timer ?? "–", "wrap"],
    !isParked && some("tag") && [t("Tag"), (m) => m.tag ?? "–", "wrap"],
    !isParked && [t("Due"), (m) => localTime(m.due)],
    [isParked ? t("Was due") : t("When"), (m) => (m.gone ? "–" : relative(m.due, now())), "when"],
    !isParked && [t("Level"), (m) => m.level, "number"],
    [t("State"), statePills, "state"],
    (isParked || filter.state === "unconfirmed") && [t("Why"), (m) => withLocalTimes(m.remark ?? ""), "wrap wide"],
    isParked && ["", retryButton],
  ];
  const opened = place().query.open;
  return table(columns, all, (m) => ({
    key: m.id,
    class: ["open", m.gone && "gone", m.id === opened && "opened"].filter(Boolean).join(" "),
    onclick: (event) => isPlainClick(event) && (location.hash = here({ open: m.id })),
  }));
}

// isPlainClick is false for a click on a control of the row, and for one that ends a selection in it.
function isPlainClick({ target, currentTarget: row }) {
  const selection = getSelection();
  return !target.closest("a, button") && (selection.isCollapsed || !selection.containsNode(row, true));
}

function foot(listing, cursor) {
  const { rows: all, next, outdated, shifted } = listing.value;
  const showMore = () => location.replace(here({ rows: Math.min(wantedRows() + pageSize, mostRows) }));
  const more = wantedRows() < mostRows
    ? button(t("Show more"), showMore, { id: "more" })
    : h("a", { id: "later", href: here({ cursor: next, rows: "" }) }, t("Later messages"));
  return h("div", { class: "foot paging" },
    h("span", { class: "summary" }, t("{0} shown, soonest first", all.length), " · ", t("times in {0}", zone)),
    h("span", { id: "changed", role: "status" },
      outdated && [t("The list has changed."), " ", button(t("Update it"), () => listing.reload())],
      !outdated && shifted && t("The list had changed, so the earlier rows were updated too.")),
    h("div", { class: "actions" },
      cursor && h("a", { href: here({ cursor: "", rows: "" }) }, t("Back to the first")), next && more));
}
