// Keeps data fresh. A feed loads again and again, and the page is drawn from what the feeds hold.

import { get } from "./api.js";

const period = 2000;
const longestRest = 60000;
const feeds = new Set();

export const redraw = () => dispatchEvent(new Event("redraw"));

export class Feed {
  value; // from the last load that succeeded
  error; // of the last load, if it failed
  #load;
  #loading; // aborts the load that is under way
  #took = 0;
  #timer;

  // load is given the last value and an abort signal, and returns the next value.
  constructor(load) {
    this.#load = load;
    feeds.add(this);
    this.refresh();
  }

  // refresh loads now, and drops any load that is under way.
  async refresh() {
    if (!feeds.has(this)) return;
    this.#pause();
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    const began = performance.now();
    const [result] = await Promise.allSettled([this.#load(this.value, signal)]);
    if (signal.aborted) return;
    this.value = result.value ?? this.value;
    this.error = result.reason;
    // A load that takes long twice running is costly for the store, so it comes less often.
    const took = this.error ? 0 : performance.now() - began;
    const rest = Math.min(4 * took, 4 * this.#took, longestRest);
    this.#took = took;
    this.#timer = setTimeout(() => document.hidden || this.refresh(), Math.max(period, rest));
    redraw();
  }

  stop() {
    this.#pause();
    feeds.delete(this);
  }

  #pause() {
    clearTimeout(this.#timer);
    this.#loading?.abort();
  }
}

export function refreshFeeds() {
  for (const feed of feeds) feed.refresh();
}

export function stopFeeds() {
  for (const feed of feeds) feed.stop();
}

document.addEventListener("visibilitychange", () => document.hidden || refreshFeeds());

// ownChanges counts the changes that were made, or tried, from this page.
export let ownChanges = 0;

export function afterChange() {
  ownChanges++;
  refreshFeeds();
}

// server is the feed of /api/v1/server. That answers at once, so a short wait shows that tminus is gone.
export let server;

export function followServer() {
  server = new Feed(async (_, signal) => {
    const answer = await get("server", {}, { signal, timeout: 5000 });
    return { ...answer, ahead: Date.parse(answer.now) - Date.now() };
  });
}

// now is the server's time, in epoch milliseconds.
export const now = () => Date.now() + server.value.ahead;
