// One message, held or gone.

import { get, gone, lookUp } from "./api.js";
import { drawBody, readBody } from "./body.js";
import { h } from "./dom.js";
import { cancel, release, retry } from "./edit.js";
import { exactTime, relative, withLocalTimes } from "./format.js";
import { t } from "./language.js";
import { Feed, now } from "./live.js";
import { banner, button, copyable, loadProblem, modal, placeholder } from "./parts.js";
import { here, link } from "./place.js";
import { reschedule } from "./reschedule.js";
import { ending, sentWarning, statePills, unconfirmedAdvice } from "./state.js";
import { timeline } from "./timeline.js";

// load fetches the body and the properties only once, and again after a reschedule, which changes the properties.
// They stay in sight when the message goes.
async function load(id, before, signal) {
  const found = (await lookUp([id], signal)).get(id);
  const contents = before?.contents;
  const afterEnd = (end) => ({ m: { ...(before?.m ?? end.ended), ...end, id }, contents });
  if (found.gone) return afterEnd(found);
  if (contents && before.m.due === found.due) return { m: found, contents };
  try {
    const all = await get(`messages/${id}`, {}, { signal });
    return { m: found, contents: { ...all, body: readBody(all) } };
  } catch (error) {
    if (error.answer?.outcome !== "not_found") throw error;
    return afterEnd(gone(error.answer.ended));
  }
}

export function detail(id) {
  const message = new Feed((before, signal) => load(id.toUpperCase(), before, signal));
  const history = new Feed((_, signal) => get("history", { id }, { signal }));
  const close = () => (location.hash = here({ open: "" }));
  // A selection that starts inside and ends on the backdrop also makes a click there, so go by the press.
  const closeOutside = (event) => event.target === event.currentTarget && event.offsetX < 0 && close();

  function draw(notices) {
    const { m, contents } = message.value ?? {};
    return modal({ key: id, class: "drawer", "aria-label": t("Message"), onmousedown: closeOutside }, close,
      h("div", { class: "top" },
        h("div", { class: "head" },
          h("h2", {}, t("Message")), button(t("Close"), close, { id: "close", class: "quiet" })),
        loadProblem(message)),
      h("div", { class: "content" }, !m ? placeholder(message) : [
        standing(m), sentWarning(m), facts(m, contents),
        h("h3", {}, t("History")), timeline(history, false),
        contents && [drawBody(m, contents), h("h3", {}, t("Properties")), properties(contents)],
      ]),
      notices);
  }
  return { feeds: [message, history], draw };
}

// standing is what can be done to the message, or why nothing can.
function standing(m) {
  if (m.gone) return banner("plain", ending(m.ended));
  if (m.state === "unconfirmed") {
    return banner("warn", t("It has been delivered."), unconfirmedAdvice(), h("p", {}, withLocalTimes(m.remark ?? "")));
  }
  return [
    h("div", { class: "actions" },
      m.state === "parked"
        ? button(t("Retry"), () => retry(m), { id: "retry" })
        : button(t("Release now"), () => release(m), { id: "release" }),
      button(t("Reschedule"), () => reschedule(m), { id: "reschedule" }),
      button(t("Cancel message"), () => cancel(m), { id: "cancel", class: "danger" })),
    m.remark && banner("bad", t("Why it cannot be delivered:"), withLocalTimes(m.remark)),
  ];
}

function facts(m, contents) {
  const fact = (name, value, kind) => Boolean(value) && [h("dt", {}, name), h("dd", { class: kind }, value)];
  const text = (value) => value && copyable(value);
  const searchFor = (key) => copyable(key, h("a", { href: link("messages", { key, topic: m.topic }) }, key));
  return h("dl", { id: "facts" },
    fact(t("State"), statePills(m)),
    fact(t("Due"), m.due && [exactTime(m.due), " ", !m.gone && h("small", {}, relative(m.due, now()))]),
    fact(t("Topic"), text(m.topic)),
    fact(t("Timer name"), m.timer && searchFor(m.timer)),
    fact(t("Keys"), m.keys?.map(searchFor)),
    fact(t("Tag"), text(m.tag)),
    fact(t("Message id"), text(m.unique_key), "mono"),
    fact("TMINUS_ID", text(m.id), "mono"),
    fact(t("Level"), m.level),
    fact(t("Queue"), m.broker && t("{0} on broker {1}", String(m.queue), m.broker)),
    fact(t("Accepted at"), Date.parse(m.accepted) > 0 && exactTime(m.accepted)),
    fact(t("Producer group"), text(contents?.group)),
    fact(t("Account"), text(contents?.access_key)));
}

const properties = (contents) => h("dl", { class: "mono" },
  Object.entries(contents.properties).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
