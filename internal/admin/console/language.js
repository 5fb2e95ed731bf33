// English or Chinese. The English text is the key to the Chinese one, in zh.js.

import zhServer from "./zh-server.js";
import zh from "./zh.js";

const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";

export let language = localStorage.getItem("tminus.language") ?? preferred.slice(0, 2).toLowerCase();

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  localStorage.setItem("tminus.language", language);
}

// t translates a text, which must be a literal, and puts values in place of {0}, {1} and so on.
// In English, "(s)" follows the first number. The result is a string, unless a value is an element.
export function t(english, ...values) {
  const one = values.find((value) => typeof value === "number") === 1;
  const pattern = language === "zh" ? zh[english] : english.replaceAll("(s)", one ? "" : "s");
  const show = (value) => (typeof value === "number" ? value.toLocaleString(language) : value);
  return joined(pattern.split(/\{(\d)\}/).map((part, i) => (i % 2 ? show(values[part]) : part)));
}

// fromServer makes a sentence of the server's English. What zh-server.js does not have stays in English.
export function fromServer(text) {
  const translated = language === "zh" ? text.split("; ").map(translateClause).join("；") : text;
  const ending = language === "zh" ? "。" : ".";
  return translated[0].toUpperCase() + translated.slice(1) + ending;
}

function translateClause(clause) {
  const start = Object.keys(zhServer).find((english) => clause.startsWith(english));
  return start ? zhServer[start] + translateClause(clause.slice(start.length)) : clause;
}

// sentences joins those that are given. Chinese has no space between them.
export function sentences(...all) {
  const gap = language === "zh" ? "" : " ";
  return joined(all.filter(Boolean).flatMap((sentence, i) => (i > 0 ? [gap, sentence] : [sentence])));
}

const joined = (parts) => (parts.some((part) => typeof part === "object") ? parts : parts.join(""));
