// Chooses the view for the URL, and draws the page around it.

import { token } from "./api.js";
import { clearNotices, closeDialog, drawDialog, drawNotices } from "./change.js";
import { clients } from "./clients.js";
import { detail } from "./detail.js";
import { h, render } from "./dom.js";
import { language, switchLanguage, t } from "./language.js";
import { followServer, refreshFeeds, server, stopFeeds } from "./live.js";
import { messages, parked } from "./messages.js";
import { overview } from "./overview.js";
import { button, loadProblem, placeholder } from "./parts.js";
import { expectScroll, here, link, place, restoreScroll, saveScroll } from "./place.js";
import { signInForm } from "./signin.js";
import { testClockButton } from "./testclock.js";
import { topics } from "./topics.js";

// A view is given the URL's parameters. It returns its feeds, the main one first, and a function that draws it.
const views = {
  "": { start: overview, title: () => t("Overview") },
  messages: { start: messages, title: () => t("Messages") },
  parked: { start: parked, title: () => t("Parked") },
  topics: { start: topics, title: () => t("Topics") },
  clients: { start: clients, title: () => t("Clients") },
};

// A view goes on when only these parameters change.
const viewOptions = { open: "", rows: "", range: "", protocol: "" };

const themes = { auto: () => t("Theme: auto"), light: () => t("Theme: light"), dark: () => t("Theme: dark") };
let theme = localStorage.getItem("tminus.theme") ?? "auto";

let signedIn = false;
let view;
let drawer; // of the open message

const viewName = () => (Object.hasOwn(views, place().view) ? place().view : "");

function stop(part) {
  for (const feed of part?.feeds ?? []) feed.stop();
}

function route() {
  if (!signedIn) return;
  const { query } = place();
  const address = here(viewOptions);
  if (view?.address === address) {
    view.feeds[0].refresh();
    saveScroll();
  } else {
    stop(view);
    view = { ...views[viewName()].start(query), address };
    expectScroll();
  }
  if (drawer?.id !== query.open) {
    stop(drawer);
    drawer = query.open ? { ...detail(query.open), id: query.open } : undefined;
  }
  closeDialog();
}

function signIn() {
  signedIn = true;
  followServer();
  route();
}

function askForToken() {
  signedIn = false;
  view = undefined;
  drawer = undefined;
  stopFeeds();
  closeDialog();
}

function signOut() {
  token.forget();
  clearNotices();
  askForToken();
}

function nextTheme() {
  const names = Object.keys(themes);
  theme = names[(names.indexOf(theme) + 1) % names.length];
  localStorage.setItem("tminus.theme", theme);
  draw();
}

function otherLanguage() {
  switchLanguage();
  refreshFeeds(); // for their errors, which are already text
  draw();
}

function header() {
  const tab = ([name, { title }]) =>
    h("a", { href: link(name), "aria-current": name === viewName() && "page" }, title());
  const [other, otherName] = language === "zh" ? ["en", "English"] : ["zh", "中文"];
  return h("header", {}, h("div", { class: "bar" },
    h("a", { class: "brand", href: link("") },
      h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "tminus"),
    signedIn && h("nav", { "aria-label": t("Views") }, Object.entries(views).map(tab)),
    h("div", { class: "tools" },
      signedIn && testClockButton(),
      button(otherName, otherLanguage, { id: "language", class: "quiet", lang: other }),
      button(themes[theme](), nextTheme, { id: "theme", class: "quiet" }),
      signedIn && token.get() && button(t("Sign out"), signOut, { id: "sign-out", class: "quiet" }))));
}

// Views need the server's time, so they wait for its first answer.
function content() {
  const problem = loadProblem(view.feeds[0]);
  return [
    h("div", { id: "problem" }, problem),
    h("div", { key: viewName(), class: problem ? "stack stale" : "stack" },
      server.value ? view.draw() : placeholder(server)),
  ];
}

function draw() {
  const ready = signedIn && server.value;
  const open = ready && drawer;
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = theme;
  const title = `${signedIn ? views[viewName()].title() : t("Sign in")} · tminus`;
  if (document.title !== title) document.title = title;
  render(document.getElementById("page"), [
    header(),
    h("main", {}, signedIn ? content() : signInForm(signIn)),
    open ? drawer.draw(drawNotices()) : drawNotices(), // nothing behind a dialog can be read out or clicked
    drawDialog(),
  ]);
  if (ready && view.feeds[0].value) restoreScroll();
}

addEventListener("redraw", draw);
addEventListener("unauthorized", askForToken);
addEventListener("hashchange", route);
setInterval(() => document.hidden || draw(), 1000); // for the times that count down
signIn();
