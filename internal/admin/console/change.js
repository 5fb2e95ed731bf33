// Asks before a change, shows its progress, and reports its outcome, even if the user has moved on.

import { h } from "./dom.js";
import { span } from "./format.js";
import { sentences, t } from "./language.js";
import { afterChange, redraw } from "./live.js";
import { banner, button, modal } from "./parts.js";

const mostNotices = 4;
const noticeLife = 10000;

let asked; // the change whose dialog is open
const running = new Set();
let notices = [];
let serial = 0;

// ask opens the dialog of a change, which has:
//   - title, the subject that it is made to, if it has one, and danger if it cannot be undone;
//   - body() and action(), which draw the dialog and the text of its button;
//   - ready(), if it cannot always be made;
//   - stoppable, if it is made in steps;
//   - act(job), which makes it and returns {text, warning}. It may set job.progress, and heeds job.stopping.
export function ask(change) {
  asked = { ready: () => true, ...change, key: ++serial };
  redraw();
}

// closeDialog does not stop a change that has begun. Its progress and its outcome become notices.
export function closeDialog() {
  asked = undefined;
  redraw();
}

const labelOf = ({ title, subject }) => (subject ? t("{0} ({1})", title, subject) : title);

async function run(change) {
  if (running.has(change) || !change.ready()) return;
  change.job = { began: Date.now() };
  change.problem = undefined;
  running.add(change);
  redraw();
  try {
    const { text, warning } = await change.act(change.job);
    notify(warning ? "warn" : "good", sentences(text, warning));
    if (asked === change) asked = undefined;
  } catch (error) {
    change.problem = error.message;
    if (asked !== change) notify("bad", t("{0}: {1}", labelOf(change), error.message));
  }
  running.delete(change);
  afterChange();
  redraw();
}

// Only good news goes away by itself.
function notify(tone, text) {
  const notice = { key: ++serial, tone, text };
  notices = [...notices, notice].slice(-mostNotices);
  if (tone === "good") setTimeout(() => dismiss(notice), noticeLife);
}

function dismiss(notice) {
  notices = notices.filter((other) => other !== notice);
  redraw();
}

export function clearNotices() {
  notices = [];
}

function progress({ job, stoppable }) {
  const waited = Date.now() - job.began;
  const stop = () => {
    job.stopping = true;
    redraw();
  };
  return h("div", { class: "progress", "aria-live": "off" }, h("progress"),
    h("span", {}, job.progress ?? t("Working…"), waited >= 1000 && ` ${span(waited)}`),
    stoppable && button(job.stopping ? t("Stopping…") : t("Stop"), stop, { class: "stop" }));
}

export function drawDialog() {
  const change = asked;
  if (!change) return null;
  const busy = running.has(change);
  const submit = (event) => {
    event.preventDefault();
    run(change);
  };
  // A button that is really disabled would lose the focus.
  const agree = h("button", {
    type: "submit", class: change.danger ? "danger solid" : "solid", "aria-disabled": String(busy || !change.ready()),
  }, change.action());
  return modal({ key: change.key, class: "confirm", "aria-label": change.title }, closeDialog,
    h("form", { onsubmit: submit, novalidate: true },
      h("h2", {}, change.title),
      change.body(),
      change.problem && banner("bad", change.problem),
      busy && [progress(change), h("p", { class: "note" }, t("Hiding this does not stop the change."))],
      h("div", { class: "actions" }, button(busy ? t("Hide") : t("Go back"), closeDialog, { class: "back" }), agree)));
}

export function drawNotices() {
  const inBackground = (change) =>
    h("div", { key: change.key, class: "notice plain" }, h("strong", {}, labelOf(change)), progress(change));
  const outcome = (notice) => h("div", { key: notice.key, class: `notice ${notice.tone}` },
    h("span", {}, notice.text), button("×", () => dismiss(notice), { class: "quiet", "aria-label": t("Close") }));
  return h("div", { id: "notices", role: "status", "aria-atomic": "false" },
    [...running].filter((change) => change !== asked).map(inBackground), notices.map(outcome));
}

addEventListener("beforeunload", (event) => running.size > 0 && event.preventDefault());
