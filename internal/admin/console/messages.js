// Searching held messages, and the parked ones.

import { get } from "./api.js";
import { retry, showDetail, statePill } from "./detail.js";
import { empty, fill, h, heading, table, toast } from "./dom.js";
import { localTime, plural, relative, zone } from "./format.js";

const pageSize = 50;

const idOf = (m) => h("button", { type: "button", class: "link mono" }, m.unique_key);
const keysOf = (m) => m.keys?.join(" ") ?? "–";

// listing keeps the pages that have been loaded. It is not live, so that no row moves under the pointer.
function listing(filter, refresh, columns, nothing) {
  const element = h("section", { class: "card", id: "results" });
  let rows = [];
  async function load(cursor) {
    const page = await get("messages", { ...filter, limit: pageSize, cursor });
    rows = cursor ? rows.concat(page.messages) : page.messages;
    const more = (event) => {
      event.target.disabled = true;
      load(page.next).catch((error) => toast(error.message)).finally(() => (event.target.disabled = false));
    };
    fill(element, rows.length === 0 ? nothing : [
      table(columns(page.now), rows, (m) => ({ class: "open", onclick: () => getSelection().isCollapsed && showDetail(m, page.now, refresh) })),
      h("div", { class: "foot" }, h("span", {}, `${page.next ? "The first " : ""}${plural(rows.length, "message")}, soonest first · times in ${zone}`),
        page.next && h("button", { type: "button", onclick: more }, "Show more")),
    ]);
  }
  return { element, load };
}

export function messages(query, refresh) {
  const filter = Object.fromEntries(["key", "topic", "state", "level", "due_after", "due_before"].map((name) => [name, query.get(name) ?? ""]));
  const filtered = Object.values(filter).some(Boolean);
  const results = listing(filter, refresh, (now) => [
    ["Message id", idOf], ["Topic", (m) => m.topic, "text"], ["Keys", keysOf, "text"], ["Tag", (m) => m.tag ?? "–", "text"],
    ["Due", (m) => localTime(m.due)], ["When", (m) => relative(m.due, now)], ["Level", (m) => m.level, "number"], ["State", statePill],
  ], filtered
    ? empty("No held message matches", "Keys and ids must match in full. A message that has been delivered or cancelled is no longer here. ", h("a", { href: "#/messages" }, "Show all"))
    : empty("Nothing is held", "Try ", h("code", {}, "tminus send --topic orders --key order-17 --delay 30m hello")));
  const element = h("div", { class: "stack" }, heading("Messages", "Find one by its order number or any of its ids, and open it to cancel, move or release it."),
    searchForm(filter, refresh), results.element);
  return { element, load: () => results.load(), live: false };
}

function searchForm(filter, refresh) {
  const field = (label, name, more) => h("label", { class: name }, label, h("input", { name, value: filter[name], autocomplete: "off", spellcheck: "false", ...more }));
  const time = (label, name) => field(label, name, { type: "datetime-local", step: 1, value: filter[name] && localTime(Number(filter[name])).toString().replace(" ", "T") });
  const option = (value, name) => h("option", { value, selected: filter.state === value }, name);
  const submit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].filter(([, value]) => value.trim());
    const inMs = (name, value) => new Date(value).getTime() + (name === "due_before" ? 999 : 0);
    const hash = `#/messages?${new URLSearchParams(given.map(([name, value]) => [name, name.startsWith("due") ? inMs(name, value) : value.trim()]))}`;
    if (hash === location.hash) refresh();
    else location.hash = hash;
  };
  return h("form", { class: "card search", role: "search", onsubmit: submit },
    field("Key or id", "key", { type: "search", placeholder: "order-17, or any id" }),
    field("Topic", "topic"),
    h("label", {}, "State", h("select", { name: "state" }, option("", "Any"), option("waiting", "Waiting"), option("in_flight", "In flight"), option("parked", "Parked"),
      option("unconfirmed", "Unconfirmed"))),
    field("Level", "level", { type: "number", min: 1 }),
    time("Due from", "due_after"), time("Due until", "due_before"),
    h("button", { type: "submit", class: "solid" }, "Search"));
}

export function parked(_, refresh) {
  const again = (m) => (event) => {
    event.stopPropagation();
    retry(m, refresh);
  };
  const results = listing({ state: "parked" }, refresh, (now) => [
    ["Message id", idOf], ["Topic", (m) => m.topic, "text"], ["Keys", keysOf, "text"], ["Was due", (m) => relative(m.due, now)],
    ["Why", (m) => m.remark, "wrap wide"], ["", (m) => h("button", { type: "button", class: "retry", onclick: again(m) }, "Retry")],
  ], empty("Nothing is parked", "A message that the broker keeps refusing would wait here, with its remark, until you retry or cancel it."));
  const element = h("div", { class: "stack" }, heading("Parked", "These could not be delivered. They never expire: mend the cause, and retry."), results.element);
  return { element, load: () => results.load(), live: false };
}
