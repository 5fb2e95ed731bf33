// Cancelling, releasing and retrying one message.

import { post, serverSentence } from "./api.js";
import { ask } from "./change.js";
import { h } from "./dom.js";
import { localTime } from "./format.js";
import { sentences, t } from "./language.js";
import { strong } from "./parts.js";
import { ending, sentWarning } from "./state.js";

export const nameOf = (m) => m.timer ?? m.keys?.[0] ?? m.unique_key;

export const named = (m) => t("{0} in {1}", strong(nameOf(m)), strong(m.topic));

// edit returns the message as it then is, and any warning. Its error keeps the server's answer.
export async function edit(m, verb, request) {
  try {
    const { message, note } = (await post(`messages/${m.id}/${verb}`, request)).results[0];
    return { message, warning: note && serverSentence(note) };
  } catch (error) {
    if (error.answer?.ended) error.message = ending(error.answer.ended);
    throw error;
  }
}

const editAndSay = async (m, verb, text) => ({ ...(await edit(m, verb)), text });

export const cancel = (m) => ask({
  title: t("Cancel a message"),
  subject: nameOf(m),
  action: () => t("Cancel message"),
  danger: true,
  body: () => [
    h("p", {}, sentences(t("{0} will not be sent from now on.", named(m)), t("This cannot be undone."))),
    sentWarning(m),
  ],
  act: () => editAndSay(m, "cancel", t("Cancelled {0}.", nameOf(m))),
});

export const release = (m) => ask({
  title: t("Release a message now"),
  subject: nameOf(m),
  action: () => t("Release now"),
  body: () => h("p", {}, t("{0} becomes due now, and not at {1}.", named(m), localTime(m.due))),
  act: () => editAndSay(m, "release", t("{0} is now due.", nameOf(m))),
});

export const retry = (m) => ask({
  title: t("Retry a message"),
  subject: nameOf(m),
  action: () => t("Retry"),
  body: () => h("p", {}, sentences(t("{0} goes to the broker again.", named(m)),
    t("What the broker still refuses is parked again."))),
  act: () => editAndSay(m, "retry", t("{0} is being tried again.", nameOf(m))),
});
