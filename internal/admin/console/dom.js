// Builds elements. Text only ever becomes text nodes, so nothing that a producer sent is markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Control codes and changes of direction would be invisible, or would reorder what is around them.
const hidden = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function escape(c) {
  const code = c.charCodeAt(0).toString(16).padStart(2, "0");
  return (code.length > 2 ? "\\u" : "\\x") + code;
}

// fill replaces an element's children, and leaves out those that are false, null or undefined.
export function fill(element, ...children) {
  const kept = children.flat(Infinity).filter((child) => child !== false && child != null);
  element.replaceChildren(...kept.map((child) => (child instanceof Node ? child : String(child).replaceAll("\r\n", "\n").replace(hidden, escape))));
  return element;
}

export const card = (title, aside, ...body) => h("section", { class: "card" }, h("div", { class: "head" }, h("h2", {}, title), aside), body);

export const pill = (tone, text) => h("span", { class: `pill ${tone}` }, text);

export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice));

export const banner = (tone, title, ...advice) => h("div", { class: `banner ${tone}`, role: "alert" }, h("strong", {}, title), " ", advice);

export const heading = (title, lead) => h("div", { class: "title" }, h("h1", {}, title), h("p", {}, lead));

// table takes columns as [heading, cell(row), class].
export function table(columns, rows, rowAttributes = () => ({})) {
  const line = (row) => h("tr", rowAttributes(row), columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))));
  return h("div", { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, columns.map(([name, , kind]) => h("th", { class: kind }, name)))), h("tbody", {}, rows.map(line))));
}

let toastTimer;

export function toast(text) {
  const box = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(box), 10000);
}

// modal shows a dialog, which is removed when it closes.
export function modal(kind, ...children) {
  const dialog = h("dialog", { class: kind, onclose: () => dialog.remove() }, children);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// confirm runs act when the user agrees. If that fails, the dialog stays and says why.
export function confirm({ title, body, action, danger, act }) {
  const problem = h("div");
  const agree = h("button", { type: "submit", class: danger ? "danger solid" : "solid" }, action);
  const submit = async (event) => {
    event.preventDefault();
    agree.disabled = true;
    try {
      await act(new FormData(event.target));
      dialog.close();
    } catch (error) {
      fill(problem, banner("bad", "", error.message));
      agree.disabled = false;
    }
  };
  const dialog = modal("confirm", h("form", { onsubmit: submit }, h("h2", {}, title), body, problem,
    h("div", { class: "actions" }, h("button", { type: "button", class: "back", onclick: () => dialog.close() }, "Go back"), agree)));
}
