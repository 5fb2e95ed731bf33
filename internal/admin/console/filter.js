// The filter of a list of messages: in the URL, in its form, and in words.

import { get, given } from "./api.js";
import { h } from "./dom.js";
import { fieldTime, localTime } from "./format.js";
import { t } from "./language.js";
import { input } from "./parts.js";
import { link, place } from "./place.js";

const fieldNames = () => ({
  key: t("Key, id or timer name"), topic: t("Topic"), state: t("State"), level: t("Level"),
  due_after: t("Due from"), due_before: t("Due until"),
});

const stateNames = () =>
  ({ waiting: t("Waiting"), in_flight: t("In flight"), parked: t("Parked"), unconfirmed: t("Unconfirmed") });

// readFilter takes states and times as the API does. What it cannot read, it leaves for the API to refuse.
export function readFilter({ key, topic, state, level, due_after: after, due_before: before }) {
  const number = (text) => (/^[1-9]\d*$/.test(text) ? Number(text) : text);
  const time = (text) => (/^\d{4}\D/.test(text) && Date.parse(text)) || number(text);
  return given({
    key: key?.trim(), topic: topic?.trim(), state: state?.trim().toLowerCase().replace(/[- ]/, "_"),
    level: number(level), due_after: time(after), due_before: time(before),
  });
}

export function describeFilter(filter) {
  const show = (name, value) => {
    if (name === "state") return stateNames()[value];
    return name.startsWith("due") ? localTime(value) : value;
  };
  return h("dl", {},
    Object.entries(filter).map(([name, value]) => [h("dt", {}, fieldNames()[name]), h("dd", {}, show(name, value))]));
}

// filterForm shows all of a filter. With fixedState, the view has chosen the state. again repeats the search.
export function filterForm(filter, fixedState, again) {
  const names = fieldNames();
  const field = (name, more) =>
    h("label", { class: name }, names[name], input({ name, value: filter[name] ?? "", ...more }));
  const time = (name) => field(name, typeof filter[name] !== "string" &&
    { type: "datetime-local", step: 1, value: filter[name] ? fieldTime(filter[name]) : "" });
  const states = { "": t("Any"), ...stateNames() };
  states[filter.state ?? ""] ??= filter.state; // one that the API will refuse
  const submit = (event) => {
    event.preventDefault();
    const chosen = readFilter(Object.fromEntries(new FormData(event.target)));
    if (typeof chosen.due_before === "number") chosen.due_before += 999; // the field has whole seconds
    const target = link(place().view, chosen);
    if (target === location.hash) again();
    else location.hash = target;
  };
  const clear = (event) => event.target.closest("form").reset();
  const clearable = Object.keys(filter).length > (fixedState ? 1 : 0);
  return h("form", { class: "card search", role: "search", onsubmit: submit },
    field("key", { type: "search", placeholder: "order-17" }),
    field("topic"),
    !fixedState && h("label", { class: "state" }, names.state, h("select", { name: "state", value: filter.state ?? "" },
      Object.entries(states).map(([value, name]) => h("option", { key: value, value }, name)))),
    field("level", { inputmode: "numeric", pattern: "\\s*[1-9]\\d*\\s*" }),
    time("due_after"),
    time("due_before"),
    h("div", { class: "actions" }, h("button", { type: "submit", class: "solid" }, t("Search")),
      h("a", { id: "clear", href: clearable && link(place().view), onclick: clear }, t("Clear"))));
}

// respell returns a message id as its client wrote it, if nothing is known under the spelling that was given.
// Most clients write ids in one case. Go's client writes the last 12 digits in lower case, and the rest in upper.
export async function respell(id) {
  if (!/^[\da-f]{32,}$/i.test(id)) return id;
  const upper = id.toUpperCase();
  for (const key of new Set([id, upper, id.toLowerCase(), upper.slice(0, -12) + id.slice(-12).toLowerCase()])) {
    const [held, past] = await Promise.all([get("messages", { key, limit: 1 }), get("history", { id: key, limit: 1 })]);
    if (held.messages.length + past.events.length > 0) return key;
  }
  return id;
}
