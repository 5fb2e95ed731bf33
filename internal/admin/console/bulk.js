// Cancelling or retrying all that matches a filter.

import { get, longPatience, post } from "./api.js";
import { ask } from "./change.js";
import { h } from "./dom.js";
import { describeFilter } from "./filter.js";
import { sentences, t } from "./language.js";
import { redraw } from "./live.js";
import { banner } from "./parts.js";

// A request takes on about this many messages, so that there is progress to show, and a place to stop.
const stretch = 500;
const patient = { timeout: longPatience };

export const purge = (filter) => askWithCount(filter, {
  title: t("Cancel all that match"),
  danger: true,
  action: (n) => t("Cancel {0} message(s)", n),
  advice: (n) => sentences(t("{0} message(s) will not be sent from now on.", n), t("This cannot be undone."),
    t("Messages accepted after this count are not cancelled.")),
  step: async (request, counted) => {
    const answer = await post("purge", { ...request, accepted_by: counted.now }, patient);
    return { ...answer, changed: answer.cancelled, left: answer.too_late };
  },
  done: (n) => t("Cancelled {0} message(s).", n),
  left: (n) => t("It was too late for {0}.", n),
});

export const retryAll = (filter) => askWithCount({ ...filter, state: "parked" }, {
  title: t("Retry all that match"),
  action: (n) => t("Retry {0} message(s)", n),
  advice: (n) => sentences(t("{0} parked message(s) will go to the broker again.", n),
    t("What the broker still refuses is parked again.")),
  step: async (request) => {
    const answer = await post("retry", request, patient);
    return { ...answer, left: (answer.left ?? []).reduce((sum, left) => sum + left.count, 0) };
  },
  done: (n) => t("Retried {0} message(s).", n),
  left: (n) => t("{0} could not be changed just now.", n),
});

// askWithCount lets the user agree only to a count that they have seen.
async function askWithCount(filter, change) {
  let counted;
  let failure;
  const total = () => counted.count - counted.unconfirmed;
  const advice = () => h("p", {}, counted ? change.advice(total()) : t("Counting…"));
  ask({
    title: change.title,
    danger: change.danger,
    stoppable: true,
    action: () => (counted ? change.action(total()) : t("Counting…")),
    ready: () => counted !== undefined && total() > 0,
    body: () => [describeFilter(filter), failure ? banner("bad", failure.message) : advice()],
    act: (job) => inStretches(job, change, total(),
      (cursor) => change.step({ ...filter, limit: stretch, cursor }, counted)),
  });
  try {
    counted = await get("count", filter, patient);
  } catch (error) {
    failure = error;
  }
  redraw();
}

async function inStretches(job, change, total, step) {
  const sum = { changed: 0, left: 0, maybeSent: 0 };
  let cursor;
  do {
    job.progress = t("{0} of {1} done.", sum.changed, total);
    redraw();
    let answer;
    try {
      answer = await step(cursor);
    } catch (error) {
      throw new Error(sentences(error.message, sum.changed > 0 && t("At least {0} had been done.", sum.changed)));
    }
    sum.changed += answer.changed;
    sum.left += answer.left;
    sum.maybeSent += answer.maybe_sent;
    cursor = answer.next;
  } while (cursor && !job.stopping);

  return {
    text: change.done(sum.changed),
    warning: sentences(
      cursor && t("You stopped it, and the rest are unchanged."),
      sum.left > 0 && change.left(sum.left),
      sum.maybeSent > 0 && t("{0} may have been delivered already.", sum.maybeSent)),
  };
}
