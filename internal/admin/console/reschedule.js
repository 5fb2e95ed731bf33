// Giving one message another time.

import { ask } from "./change.js";
import { h } from "./dom.js";
import { edit, named, nameOf } from "./edit.js";
import { fieldTime, localTime, parseDuration, relative, span, zone } from "./format.js";
import { sentences, t } from "./language.js";
import { now, redraw, server } from "./live.js";
import { input } from "./parts.js";

export function reschedule(m) {
  // seen is the due time that the user is shown. The change is made only if the message still has it.
  const form = { seen: Date.parse(m.due), way: "by", texts: { by: "", delay: "", due: fieldTime(m.due) } };
  ask({
    title: t("Reschedule a message"),
    subject: nameOf(m),
    action: () => t("Reschedule"),
    ready: () => plan(form).due !== undefined,
    body: () => [
      h("p", {}, t("{0} is due at {1}. It keeps its id.", named(m), localTime(form.seen))),
      choice(form, "by", t("Postpone it by"), { placeholder: "10m", autofocus: true }),
      choice(form, "delay", t("Deliver it this long from now"), { placeholder: t("90s, 30m or 7d") }),
      choice(form, "due", t("Deliver it at, in {0}", zone), { type: "datetime-local", step: 1 }),
      preview(form),
    ],
    act: () => apply(m, form),
  });
}

function choice(form, way, label, attributes) {
  const id = `new-${way}`;
  const choose = () => {
    form.way = way;
    redraw();
  };
  const typed = (event) => {
    form.texts[way] = event.target.value;
    choose();
  };
  // The arrow keys also click a radio button, and must be able to go on to the next.
  const focusField = (event) => event.detail > 0 && document.getElementById(id).focus();
  return h("div", { class: "choice" },
    h("input", {
      type: "radio", name: "way", id: `way-${way}`, checked: form.way === way, "aria-label": label,
      onchange: choose, onclick: focusField,
    }),
    h("label", {}, label, input({ id, value: form.texts[way], oninput: typed, onclick: choose, ...attributes })));
}

// plan returns the new due time, or what is wrong with the form.
function plan({ seen, way, texts }) {
  const text = texts[way].trim();
  if (text === "") return { problem: t("Say when it is to be delivered.") };
  const due = way === "due" ? Date.parse(text) : (way === "by" ? seen : now()) + parseDuration(text);
  const limit = server.value.max_delay_ms;
  if (Number.isNaN(due)) return { problem: t("Write a number and a unit, like 30m.") };
  if (due <= now()) return { problem: t("{0} has passed. Give a later time, or release it now.", localTime(due)) };
  if (due > now() + limit) {
    return { problem: t("{0} is too far off: --max-delay allows {1} from now.", localTime(due), span(limit)) };
  }
  return { due };
}

function preview(form) {
  const { due, problem } = plan(form);
  if (problem) return h("p", { id: "preview", class: "banner plain" }, problem);
  const shift = due - form.seen;
  return h("p", { id: "preview", class: shift < 0 ? "banner warn" : "banner good" }, sentences(
    t("It will be due at {0}, {1}.", localTime(due), relative(due, now())),
    shift < 0 && t("That is {0} earlier than before.", span(-shift)),
    shift > 0 && t("That is {0} later than before.", span(shift))));
}

async function apply(m, form) {
  const { due } = plan(form);
  const done = (at) => t("Rescheduled {0} to {1}.", nameOf(m), localTime(at));
  const timing = form.way === "delay" ? { delay: `${parseDuration(form.texts.delay)}ms` } : { due };
  try {
    const { message, warning } = await edit(m, "reschedule", { ...timing, if_due: form.seen });
    return { text: done(message.due), warning };
  } catch (error) {
    if (error.answer?.outcome !== "conflict") throw error;
    const actual = Date.parse(error.answer.results[0].message.due);
    if (actual === due) return { text: done(due) }; // an earlier try has worked, though its answer was lost
    form.seen = actual;
    throw new Error(t("Nothing was done, because its time had changed to {0}. Check the preview.", localTime(actual)));
  }
}
