// What has happened to one message, or to all with one key or name.

import { protocolNames } from "./clients.js";
import { h } from "./dom.js";
import { exactTime, localTime, parseDuration, span, withLocalTimes } from "./format.js";
import { sentences, t } from "./language.js";
import { code, empty, placeholder, strong } from "./parts.js";
import { here } from "./place.js";
import { eventName } from "./state.js";

const tones = { delivered: "good", parked: "bad", cancelled: "warn", replaced: "warn" };

function what(e) {
  if (e.event === "accepted") return t("Due at {0}.", localTime(e.due));
  if (e.event === "delivered") {
    return t("Stored in queue {0} of broker {1} at offset {2}, {3} late.",
      String(e.queue), e.broker, String(e.offset), span(Math.max(e.late_ms, 0)));
  }
  const moved = e.was_due && e.was_due !== e.due;
  return moved && t("Due at {0}, in place of {1}.", localTime(e.due), localTime(e.was_due));
}

function who(e) {
  const ways = { ...protocolNames, api: t("console or API"), import: t("import") };
  return [ways[e.protocol], e.account, e.address].filter(Boolean).join(" · ");
}

function entry(e, withLink) {
  const doubt = e.maybe_sent && t("A broker may also have it from a send that was not confirmed.");
  return h("li", { key: `${e.id} ${e.event} ${e.at} ${e.due}`, class: tones[e.event] ?? "plain" },
    h("div", {}, strong(eventName(e.event)), " ", h("time", {}, exactTime(e.at)), " ", h("small", {}, who(e))),
    h("p", {}, sentences(what(e), doubt)),
    e.note && h("p", {}, withLocalTimes(e.note)),
    withLink && h("p", {}, e.topic, " · ",
      h("a", { class: "mono", href: here({ open: e.id }) }, e.unique_key ?? e.id)));
}

// timeline draws a feed of /api/v1/history. With links, each event leads to its message.
export function timeline(feed, withLinks) {
  if (!feed.value) return placeholder(feed);
  const { events, more, kept_for: keptFor } = feed.value;
  if (!keptFor) return empty(t("History is off"), t("This server runs with {0}.", code("--history 0")));
  const limit = t("Events are kept for {0} at most.", span(parseDuration(keptFor)));
  if (events.length === 0) return empty(t("No event is known"), limit);
  return h("div", { class: "timeline" },
    more && h("p", { class: "note" }, t("These are the latest events. There may be others.")),
    h("ol", {}, events.map((e) => entry(e, withLinks))),
    h("small", {}, limit));
}
