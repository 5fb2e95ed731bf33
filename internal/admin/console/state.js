// Where a message stands, in words.

import { localTime } from "./format.js";
import { sentences, t } from "./language.js";
import { banner, pill } from "./parts.js";

export const eventName = (event) => ({
  accepted: t("accepted"), rescheduled: t("rescheduled"), replaced: t("replaced"), cancelled: t("cancelled"),
  parked: t("parked"), retried: t("retried"), moved: t("moved"), handed_over: t("handed over"),
  delivered: t("delivered"),
})[event] ?? event;

function mayBeSent(m) {
  if (m.gone) return m.ended?.maybe_sent && m.ended.event !== "delivered";
  return m.maybe_sent && m.state !== "unconfirmed";
}

function mainPill(m) {
  if (m.gone) return pill(m.ended?.event === "delivered" ? "good" : "plain", eventName(m.ended?.event ?? t("gone")));
  if (m.state === "unconfirmed") return pill("warn", t("unconfirmed"));
  if (m.state === "parked") return pill("bad", t("parked"));
  if (m.state === "in_flight") return pill("good", t("in flight"));
  return m.paused ? pill("warn", t("paused")) : pill("plain", t("waiting"));
}

export const statePills = (m) => [mainPill(m), mayBeSent(m) && [" ", pill("warn", t("maybe sent"))]];

export const sentWarning = (m) =>
  mayBeSent(m) && banner("warn", t("It may have been delivered already."), t("An earlier send was not confirmed."));

export const unconfirmedAdvice = () => sentences(
  t("The broker has not yet flushed or replicated what it stored, so tminus keeps a copy, to send again if needed."),
  t("A copy is deleted automatically, and cannot be changed."));

// ending says how a message has ended. ended is its last event, if the history has that.
export function ending(ended) {
  if (!ended) return t("It is not held, and the history does not say what happened to it.");
  return t("It is no longer held: it was {0} at {1}.", eventName(ended.event), localTime(ended.at));
}
