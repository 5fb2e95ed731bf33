// Where the user is. The URL has all of that but the scroll position, which the browser's history keeps.

import { given } from "./api.js";

// place reads a URL that ends like #/messages?topic=orders.
export function place() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(view, query = {}) {
  const text = String(new URLSearchParams(given(query)));
  return text ? `#/${view}?${text}` : `#/${view}`;
}

// here returns a link to this place, with some parameters changed.
export function here(changes) {
  const { view, query } = place();
  return link(view, { ...query, ...changes });
}

// A view is short until its data has come, so the browser cannot restore its scroll position by itself.
history.scrollRestoration = "manual";
let arriving = false;

export function saveScroll() {
  if (!arriving && history.state?.scrollY !== scrollY) history.replaceState({ scrollY }, "");
}

// expectScroll is called for a new view, and restoreScroll whenever that has been drawn with its data.
export function expectScroll() {
  arriving = true;
}

export function restoreScroll() {
  if (!arriving) return;
  arriving = false;
  scrollTo(0, history.state?.scrollY ?? 0);
  if (!history.state) document.querySelector("tr.opened")?.scrollIntoView({ block: "center" });
}

addEventListener("scrollend", saveScroll);
addEventListener("click", saveScroll, { capture: true });
