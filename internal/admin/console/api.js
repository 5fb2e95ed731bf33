// Calls /api/v1. The token lasts as long as the tab.

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

async function call(path, options) {
  const doubt = options.method ? " The change may or may not have been made." : "";
  let reply;
  try {
    reply = await fetch(`api/v1/${path}`, { ...options, headers: token.get() ? { Authorization: `Bearer ${token.get()}` } : {} });
  } catch {
    throw new Error(`tminus does not answer at ${location.host}. Check that it is running.${doubt}`);
  }
  if (reply.status === 401) dispatchEvent(new Event("unauthorized"));
  const answer = await reply.json().catch(() => ({ error: `The answer was HTTP ${reply.status}, and not tminus's. Check what stands in front of it.${doubt}` }));
  if (answer.error) throw new Error(answer.error[0].toUpperCase() + answer.error.slice(1));
  return answer;
}

export function get(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return call(`${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(15000) });
}

export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });
