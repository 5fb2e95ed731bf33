// One message, and what can be done to it.

import { get, post } from "./api.js";
import { banner, confirm, fill, h, modal, pill, toast } from "./dom.js";
import { bytes, localTime, relative, zone } from "./format.js";

const shownText = 64 << 10;
const shownBytes = 2 << 10;

export const statePill = (m) => [mainPill(m), mayBeSent(m) && [" ", pill("warn", "maybe sent")]];

const mayBeSent = (m) => m.maybe_sent && m.state !== "unconfirmed";
const sentWarning = (m) => mayBeSent(m) && banner("warn", "It may have been delivered already.", "An earlier send of it was not confirmed.");

function mainPill(m) {
  if (m.state === "unconfirmed") return pill("warn", "unconfirmed");
  if (m.state === "parked") return pill("bad", "parked");
  if (m.state === "in_flight") return pill("good", "in flight");
  return m.paused ? pill("warn", "paused") : pill("plain", "waiting");
}

const facts = (pairs) => h("dl", {}, pairs.filter(([, value]) => value !== undefined).map(([name, value, kind]) => [h("dt", {}, name), h("dd", { class: kind }, value)]));

export async function showDetail(listed, now, refresh) {
  const content = h("div", { class: "content" });
  const dialog = modal("drawer", h("div", { class: "head" }, h("h2", {}, "Message"), h("button", { type: "button", class: "quiet", onclick: () => dialog.close() }, "Close")), content);
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  const done = () => {
    dialog.close();
    refresh();
  };
  try {
    const m = await get(`messages/${listed.id}`);
    const button = (id, name, act, kind) => h("button", { type: "button", id, class: kind, onclick: () => act(m, done) }, name);
    fill(content,
      m.state === "unconfirmed" ? banner("warn", "Delivered. A copy is kept in case the broker loses it:", m.remark) : [
        h("div", { class: "actions" }, m.state === "parked" ? button("retry", "Retry", retry) : button("release", "Release now", release),
          button("reschedule", "Reschedule", reschedule), button("cancel", "Cancel message", cancel, "danger")),
        m.remark && banner("bad", "Why it cannot be delivered:", m.remark),
        sentWarning(m),
      ],
      facts([
        ["State", statePill(m)], ["Due", `${localTime(m.due, true)} (${relative(m.due, now)})`], ["Level", m.level], ["Topic", m.topic],
        ["Queue", `${m.queue} on ${m.broker}`], ["Keys", m.keys?.join(" ")], ["Tag", m.tag], ["Message id", m.unique_key, "mono"], ["TMINUS_ID", m.id, "mono"],
        ["Accepted", Date.parse(m.accepted) ? localTime(m.accepted, true) : undefined], ["Producer group", m.group], ["Account", m.access_key],
      ]),
      h("h3", {}, "Properties"), facts(Object.entries(m.properties).map(([name, value]) => [name, value, "mono"])),
      h("h3", {}, "Body ", h("small", {}, bytes(m.size), " as sent")), body(m));
  } catch (error) {
    fill(content, banner("bad", "Cannot show it.", error.message));
    refresh();
  }
}

function body(m) {
  const binary = m.body_base64 && atob(m.body_base64);
  const text = binary
    ? Array.from(binary.slice(0, shownBytes), (c) => c.charCodeAt(0).toString(16).padStart(2, "0")).join(" ")
    : (m.body ?? "").slice(0, shownText);
  const cut = binary ? binary.length > shownBytes : m.body?.length > shownText;
  const notes = [m.body_note, binary && "Not UTF-8 text, so shown in hex.", cut && "Only the start is shown; tminus pending show prints all of it."];
  return [h("pre", { id: "body" }, text), notes.map((note) => note && h("p", { class: "note" }, note))];
}

const named = (m) => [h("strong", {}, m.keys?.join(" ") ?? m.unique_key), " in ", h("strong", {}, m.topic)];

async function change(m, verb, request, done) {
  const answer = await post(`messages/${m.id}/${verb}`, request);
  const { outcome, message, note } = answer.results[0];
  const when = outcome === "rescheduled" ? ` to ${localTime(message.due)}, ${relative(message.due, answer.now)}` : "";
  toast(`${outcome[0].toUpperCase()}${outcome.slice(1)} ${m.keys?.[0] ?? m.unique_key}${when}${note ? `; ${note}` : ""}.`);
  done();
}

const cancel = (m, done) => confirm({
  title: "Cancel this message?", action: "Cancel message", danger: true,
  body: [h("p", {}, named(m), " will not be sent from now on. This cannot be undone."), sentWarning(m)],
  act: () => change(m, "cancel", {}, done),
});

const release = (m, done) => confirm({
  title: "Release this message now?", action: "Release now",
  body: h("p", {}, named(m), ` becomes due now, and not at ${localTime(m.due)}.`),
  act: () => change(m, "release", {}, done),
});

export const retry = (m, done) => confirm({
  title: "Retry this message?", action: "Retry",
  body: h("p", {}, named(m), " goes to the broker again. If that still refuses it, it is parked again."),
  act: () => change(m, "retry", {}, done),
});

function reschedule(m, done) {
  const ways = { delay: "Deliver it this long from now", by: "Postpone it by", due: `Deliver it at, in ${zone}` };
  const choice = (name, input) => {
    const radio = h("input", { type: "radio", name: "way", value: name, checked: name === "delay", "aria-label": ways[name] });
    const field = h("input", { name, id: `new-${name}`, autocomplete: "off", oninput: () => (radio.checked = true), onclick: () => (radio.checked = true), ...input });
    return h("div", { class: "choice" }, radio, h("label", {}, ways[name], field));
  };
  confirm({
    title: "Reschedule this message", action: "Reschedule",
    body: [
      h("p", {}, named(m), ` is due at ${localTime(m.due)}. It keeps its id.`),
      choice("delay", { placeholder: "90s, 30m or 7d", autofocus: true }),
      choice("by", { placeholder: "10m" }),
      choice("due", { type: "datetime-local", step: 1, value: localTime(m.due).replace(" ", "T") }),
    ],
    act: (form) => {
      const way = form.get("way");
      const value = form.get(way).trim();
      if (!value) throw new Error("Say when it is to be delivered.");
      return change(m, "reschedule", { [way]: way === "due" ? new Date(value).toISOString() : value }, done);
    },
  });
}
