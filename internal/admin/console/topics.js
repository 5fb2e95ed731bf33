// What each topic holds, and pausing it.

import { get, post, serverSentence } from "./api.js";
import { ask } from "./change.js";
import { h } from "./dom.js";
import { count, localTime, relative } from "./format.js";
import { sentences, t } from "./language.js";
import { Feed } from "./live.js";
import {
  button, contains, copyable, empty, heading, input, pill, placeholder, searchBox, strong, table,
} from "./parts.js";
import { link } from "./place.js";

const shown = 500;

async function setPaused(topic, verb, text) {
  const { note } = await post(`topics/${encodeURIComponent(topic)}/${verb}`);
  return { text, warning: note && serverSentence(note) };
}

const pause = (topic) => ask({
  title: t("Pause a topic"),
  subject: topic,
  action: () => t("Pause"),
  body: () => h("p", {}, sentences(t("The messages of {0} will wait, even when due, until you resume.", strong(topic)),
    t("New sends are still accepted."))),
  act: () => setPaused(topic, "pause", t("Paused {0}.", topic)),
});

const resume = (topic) => ask({
  title: t("Resume a topic"),
  subject: topic,
  action: () => t("Resume"),
  body: () => h("p", {}, t("Messages of {0} that are already due will be released at once.", strong(topic))),
  act: () => setPaused(topic, "resume", t("Resumed {0}.", topic)),
});

function pauseForm() {
  const submit = (event) => {
    event.preventDefault();
    pause(event.target.topic.value.trim());
  };
  return h("form", { class: "card search", id: "pause", onsubmit: submit },
    h("label", { class: "key" }, t("Pause any topic, also one that holds nothing yet"),
      input({ name: "topic", required: true, pattern: ".*\\S.*", placeholder: "orders" })),
    h("button", { type: "submit" }, t("Pause")));
}

function list({ topics, now }, search) {
  if (topics.length === 0) {
    return empty(t("No topic holds anything"), t("A topic shows here from its first delayed message."));
  }
  const found = topics.filter((row) => contains(row.topic, search));
  return [
    h("div", { class: "head" }, h("h2", {}, t("{0} topic(s)", found.length)), searchBox(t("Search by name"), search)),
    found.length > 0 && rows(found.slice(0, shown), now),
    found.length > shown && h("p", { class: "foot" }, t("The first {0} are shown. Search to find the others.", shown)),
  ];
}

function rows(topics, now) {
  const number = ({ topic }, n, state) => (n ? h("a", { href: link("messages", { topic, state }) }, count(n)) : "0");
  const firstDue = ({ next_due: due }) => (due ? [localTime(due), " ", h("small", {}, relative(due, now))] : "–");
  const toggle = ({ topic, paused }) =>
    button(paused ? t("Resume") : t("Pause"), () => (paused ? resume(topic) : pause(topic)), { class: "toggle" });
  return table([
    [t("Topic"), (row) => copyable(row.topic), "wrap wide"],
    [t("Held"), (row) => number(row, row.held), "number"],
    [t("Parked"), (row) => number(row, row.parked, "parked"), "number"],
    [t("Unconfirmed"), (row) => number(row, row.unconfirmed, "unconfirmed"), "number"],
    [t("First due"), firstDue],
    [t("Releases"), (row) => (row.paused ? pill("warn", t("paused")) : pill("good", t("running")))],
    ["", toggle],
  ], topics, (row) => ({ key: row.topic }));
}

export function topics() {
  const feed = new Feed((_, signal) => get("topics", {}, { signal }));
  const search = { text: "" };
  const draw = () => [
    heading(t("Topics"), t("A paused topic takes delayed sends, and releases none.")),
    pauseForm(),
    h("section", { class: "card", id: "results" }, feed.value ? list(feed.value, search) : placeholder(feed)),
  ];
  return { feeds: [feed], draw };
}
