// Numbers, times and durations, as the console writes and reads them. Times are local.

import { language, t } from "./language.js";

export const count = (n) => n.toLocaleString(language);

export const compact = (n) => n.toLocaleString(language, { notation: "compact", maximumFractionDigits: 1 });

export function bytes(n) {
  if (n < 1024) return `${n} B`;
  return n < 1 << 20 ? `${(n / 1024).toFixed(1)} KiB` : `${(n / (1 << 20)).toFixed(1)} MiB`;
}

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const pad = (n, width = 2) => String(n).padStart(width, "0");

export const timeOfDay = (date) => `${pad(date.getHours())}:${pad(date.getMinutes())}`;

export const dayOfYear = (date) => date.toLocaleDateString(language, { month: "short", day: "numeric" });

export function localTime(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const day = `${date.getFullYear()}-${pad(date.getMonth() + 1)}-${pad(date.getDate())}`;
  return `${day} ${timeOfDay(date)}:${pad(date.getSeconds())}`;
}

export const exactTime = (time) => `${localTime(time)}.${pad(new Date(time).getMilliseconds(), 3)}`;

// fieldTime writes a time as the value of a datetime-local field.
export const fieldTime = (time) => localTime(time).replace(" ", "T");

// withLocalTimes rewrites the UTC times in a text of the server's.
export const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g, (at) => localTime(at));

// span writes a length of time in two units at most.
export function span(ms) {
  if (ms < 1000) return t("{0} ms", ms < 10 ? +ms.toFixed(1) : Math.round(ms));
  const total = Math.round(ms / 1000);
  const days = Math.floor(total / 86400);
  const hours = Math.floor(total / 3600) % 24;
  const minutes = Math.floor(total / 60) % 60;
  const seconds = total % 60;
  if (days) return hours ? t("{0}d {1}h", days, hours) : t("{0}d", days);
  if (hours) return minutes ? t("{0}h {1}m", hours, minutes) : t("{0}h", hours);
  if (minutes) return seconds ? t("{0}m {1}s", minutes, seconds) : t("{0}m", minutes);
  return t("{0}s", seconds);
}

// relative is given the server's time, which decides what is due.
export function relative(time, now) {
  const ms = new Date(time) - new Date(now);
  if (Math.abs(ms) < 1000) return t("now");
  return ms > 0 ? t("in {0}", span(ms)) : t("{0} ago", span(-ms));
}

const units = {
  ms: 1, s: 1000, m: 60e3, h: 3600e3, d: 86400e3,
  毫秒: 1, 秒: 1000, 分钟: 60e3, 分: 60e3, 小时: 3600e3, 天: 86400e3,
};
const term = new RegExp(`(\\d+(?:\\.\\d+)?)(${Object.keys(units).join("|")})`, "gy");

// parseDuration reads text like 90s, 1h30m or -10m as whole milliseconds, or else returns NaN.
export function parseDuration(text) {
  const signed = text.normalize("NFKC").replace(/\s/g, "").toLowerCase();
  const terms = signed.replace(/^-/, "");
  if (terms === "" || terms.replace(term, "") !== "") return NaN;
  let total = 0;
  for (const [, number, unit] of terms.matchAll(term)) total += number * units[unit];
  return Math.round(signed === terms ? total : -total);
}
