// The parts that views are made of.

import { h } from "./dom.js";
import { sentences, t } from "./language.js";
import { redraw, server } from "./live.js";

export const heading = (title, lead) => h("div", { class: "title" }, h("h1", {}, title), h("p", {}, lead));

export const card = (id, title, aside, ...body) =>
  h("section", { class: "card", id }, h("div", { class: "head" }, h("h2", {}, title), aside), body);

export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

export const code = (text) => h("code", {}, text);

export const strong = (text) => h("strong", {}, text);

export const empty = (title, ...advice) => h("div", { class: "empty" }, strong(title), h("p", {}, advice));

// A screen reader announces a banner's title whenever it changes. So what keeps changing belongs in the advice.
export const banner = (tone, title, ...advice) =>
  h("div", { class: `banner ${tone}` }, h("strong", { role: "alert" }, title), " ", advice);

// loadProblem is the banner for a feed that fails, or for a server that is gone.
export function loadProblem(feed) {
  const error = server.error ?? feed.error;
  return error && banner("bad", t("Cannot load this view."),
    sentences(error.message, feed.value && t("What is shown may be out of date.")));
}

export const button = (text, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, text);

export const input = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

// searchBox narrows a list as the user types. It keeps the text in search.text.
export function searchBox(label, search) {
  const typed = (event) => {
    search.text = event.target.value;
    redraw();
  };
  return input({ type: "search", value: search.text, placeholder: label, "aria-label": label, oninput: typed });
}

export const contains = (text, search) => text.toLowerCase().includes(search.text.trim().toLowerCase());

// choices takes links as [text, href, whether it is chosen].
export const choices = (label, links) =>
  h("div", { class: "choices", role: "group", "aria-label": label },
    links.map(([text, href, chosen]) => h("a", { href, "aria-current": chosen && "true" }, text)));

// placeholder stands where a feed's data will be.
export function placeholder({ error }) {
  if (error?.isBadRequest) return h("p", { class: "empty" }, t("Change the search, and try again."));
  return h("p", { class: "empty" }, error ? t("Trying again…") : t("Loading…"));
}

export function nothingHeld() {
  const address = server.value.name_server;
  const command = `tminus send --namesrv ${address} --topic orders --key order-17 --delay 30m hello`;
  return empty(t("Nothing is held"), t("Give a producer {0} as its name server, or try:", code(address)),
    h("br"), code(command));
}

// table takes columns as [heading, cell(row), class], and leaves out those that are false.
// rowAttributes must give each row a key. On a narrow screen, each cell is shown beside its heading.
export function table(allColumns, rows, rowAttributes) {
  const each = (draw) => allColumns.map((column) => column && draw(...column));
  const line = (row) =>
    h("tr", rowAttributes(row), each((name, cell, kind) => h("td", { class: kind, "data-heading": name },
      h("div", {}, cell(row)))));
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, each((name, _, kind) => h("th", { class: kind }, name)))),
    h("tbody", {}, rows.map(line))));
}

// modal is open for as long as it is drawn. onclose is called when the user closes it with Escape.
export const modal = (attributes, onclose, ...children) => h("dialog", {
  ...attributes,
  onmount: (dialog) => dialog.isConnected && dialog.showModal(),
  onclose: (event) => event.target.isConnected && onclose(),
}, children);

let copied;

// copyable shows a value with a button that copies it.
export function copyable(value, shown = value) {
  const label = value === copied ? t("Copied") : t("Copy");
  const icon = value === copied ? "M3 8.5l3.5 3.5 6.5-8" : "M6 6h7v8H6zM10 4V2H3v8h1";
  return h("span", { class: "copyable" }, h("span", {}, shown),
    button(h("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: icon })),
      (event) => copy(value, event.currentTarget.previousSibling),
      { class: "copy", title: label, "aria-label": label }));
}

// navigator.clipboard is missing on pages that come over plain HTTP, as the console often does.
function copy(value, element) {
  getSelection().selectAllChildren(element);
  const listening = new AbortController();
  document.addEventListener("copy", (event) => {
    event.clipboardData.setData("text/plain", value);
    event.preventDefault();
  }, { signal: listening.signal });
  copied = document.execCommand("copy") ? value : undefined;
  listening.abort();
  redraw();
}
