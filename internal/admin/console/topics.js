// What each topic holds, and pausing it.

import { get, post } from "./api.js";
import { confirm, empty, fill, h, heading, pill, table, toast } from "./dom.js";
import { count, localTime, plural, relative } from "./format.js";

function toggle(t, refresh) {
  const [verb, action] = t.paused ? ["resume", "Resume"] : ["pause", "Pause"];
  const name = h("strong", {}, t.topic);
  confirm({
    title: `${action} this topic?`, action,
    body: t.paused
      ? h("p", {}, "Whatever in ", name, " has fallen due meanwhile starts to go at once.")
      : h("p", {}, "The ", plural(t.held, "message"), " of ", name, " will wait, even when due, until you resume. New sends are still accepted."),
    act: async () => {
      const { note } = await post(`topics/${encodeURIComponent(t.topic)}/${verb}`);
      toast(`${action}d ${t.topic}${note ? `; ${note}` : ""}.`);
      refresh();
    },
  });
}

export function topics(_, refresh) {
  const results = h("section", { class: "card", id: "results" });
  async function load() {
    const { topics, now } = await get("topics");
    const link = (t, n, state = "") => (n ? h("a", { href: `#/messages?${new URLSearchParams({ topic: t.topic, state })}` }, count(n)) : "0");
    fill(results, topics.length === 0 ? empty("No topic holds anything", "A topic shows here from its first delayed message.") : table([
      ["Topic", (t) => t.topic, "wrap wide"], ["Held", (t) => link(t, t.held), "number"], ["Parked", (t) => link(t, t.parked, "parked"), "number"],
      ["Unconfirmed", (t) => link(t, t.unconfirmed, "unconfirmed"), "number"],
      ["First due", (t) => (t.next_due ? `${localTime(t.next_due)} (${relative(t.next_due, now)})` : "–")],
      ["Releases", (t) => (t.paused ? pill("warn", "paused") : pill("good", "running"))],
      ["", (t) => h("button", { type: "button", class: "toggle", onclick: () => toggle(t, refresh) }, t.paused ? "Resume" : "Pause")],
    ], topics));
  }
  return { element: h("div", { class: "stack" }, heading("Topics", "A paused topic takes delayed sends, and releases none."), results), load };
}
