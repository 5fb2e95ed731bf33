// Routes between the views, and keeps the live ones fresh.

import { token } from "./api.js";
import { clients } from "./clients.js";
import { banner, fill, h } from "./dom.js";
import { messages, parked } from "./messages.js";
import { overview } from "./overview.js";
import { topics } from "./topics.js";

const views = { "": overview, messages, parked, topics, clients };
const main = document.querySelector("main");
const period = 2000;
let current;

// A view returns its element, and a function that loads its data. It is live unless it says not.
function route() {
  const [name, query] = location.hash.replace(/^#\/?/, "").split("?");
  const key = Object.hasOwn(views, name) ? name : "";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${key}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · tminus`;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(document.getElementById("toast"));

  const problem = h("div");
  async function refresh() {
    try {
      await view.load();
      fill(problem);
      view.element.classList.remove("stale");
      return true;
    } catch (error) {
      fill(problem, banner("bad", "Cannot load this view.", error.message));
      view.element.classList.add("stale");
      return false;
    }
  }
  async function poll(first) {
    if (view !== current) return;
    const reading = !getSelection().isCollapsed || document.hidden;
    if (first || !reading) await refresh();
    if (view.live !== false) setTimeout(poll, period);
  }
  const view = (current = views[key](new URLSearchParams(query), refresh));
  fill(main, problem, view.element);
  poll(true);
}

function signIn() {
  if (!current) return;
  current = null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const field = h("input", { type: "password", name: "token", required: true, pattern: "[ -~]+", autocomplete: "current-password" });
  const submit = (event) => {
    event.preventDefault();
    token.set(field.value.trim());
    route();
  };
  fill(main, h("form", { class: "card sign-in", onsubmit: submit },
    h("h1", {}, "Sign in"),
    h("p", {}, "Enter the value that this server was given as ", h("code", {}, "--admin-token"), ". It is kept until you close the tab."),
    Boolean(token.get()) && banner("bad", "That token is wrong.", "Check the server's flags, or TMINUS_ADMIN_TOKEN."),
    h("label", {}, "Token", field),
    h("button", { type: "submit", class: "solid" }, "Sign in")));
  field.focus();
}

const themes = ["auto", "light", "dark"];
const themeButton = document.getElementById("theme");

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  fill(themeButton, `Theme: ${theme}`);
}

themeButton.addEventListener("click", () => setTheme(themes[(themes.indexOf(localStorage.getItem("theme")) + 1) % themes.length]));
setTheme(localStorage.getItem("theme") ?? "auto");
addEventListener("unauthorized", signIn);
addEventListener("hashchange", route);
route();
