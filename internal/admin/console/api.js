// Calls /api/v1. The token lasts as long as the tab.

import { span, withLocalTimes } from "./format.js";
import { fromServer, sentences, t } from "./language.js";

const patience = 15000;

// longPatience is for requests that may have to go through very many messages.
export const longPatience = 60000;

export const token = {
  get: () => sessionStorage.getItem("tminus.token"),
  set: (value) => sessionStorage.setItem("tminus.token", value),
  forget: () => sessionStorage.removeItem("tminus.token"),
};

// A Refusal is an answer that has an error. Any other failure has no answer.
class Refusal extends Error {
  constructor(answer, status) {
    super(serverSentence(answer.error));
    this.answer = answer;
    this.isBadRequest = status === 400;
  }
}

// serverSentence makes a sentence of an error or a note of the server's.
export const serverSentence = (text) => fromServer(withLocalTimes(text));

// call gives up after timeout, or when signal says that the answer is no longer wanted.
async function call(path, request, { timeout = patience, signal } = {}) {
  const doubt = request.method && t("The change may or may not have been made.");
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const deadline = AbortSignal.timeout(timeout);
  const either = signal ? AbortSignal.any([signal, deadline]) : deadline;
  let reply;
  let answer;
  try {
    reply = await fetch(`api/v1/${path}`, { ...request, headers, signal: either });
    answer = await reply.json();
  } catch {
    throw new Error(sentences(silence(reply, deadline.aborted && timeout), doubt));
  }
  if (reply.status === 401) dispatchEvent(new Event("unauthorized"));
  if (typeof answer.error === "string") throw new Refusal(answer, reply.status);
  if (!reply.ok) throw new Error(sentences(silence(reply), doubt));
  return answer;
}

// silence says why there is no answer from tminus.
function silence(reply, timeout) {
  if (timeout) return t("tminus has not answered within {0}.", span(timeout));
  if (reply) return t("The answer was HTTP {0}, and did not come from tminus. Check your proxy.", reply.status);
  return t("tminus does not answer at {0}. Check that it is running.", location.host);
}

// given leaves out the fields that are empty.
export const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

export const get = (path, parameters = {}, limits) =>
  call(`${path}?${new URLSearchParams(given(parameters))}`, {}, limits);

export const post = (path, body = {}, limits) =>
  call(path, { method: "POST", body: JSON.stringify(given(body)) }, limits);

// gone describes a message that is no longer held. ended is its last event, if the history has that.
export const gone = (ended) => (ended ? { gone: true, ended, due: ended.due } : { gone: true });

// lookUp returns what each message now is, by its id.
export async function lookUp(ids, signal) {
  const perCall = 100;
  const found = new Map(ids.map((id) => [id, gone()]));
  for (let i = 0; i < ids.length; i += perCall) {
    const { messages, ended } = await get("lookup", { ids: ids.slice(i, i + perCall).join() }, { signal });
    for (const m of messages) found.set(m.id, m);
    for (const event of ended) found.set(event.id, gone(event));
  }
  return found;
}
