// Numbers and times, as the console writes them. Times are local.

export const count = (n) => n.toLocaleString("en");

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

const pad = (n, width = 2) => String(n).padStart(width, "0");

export const clock = (t) => `${pad(t.getHours())}:${pad(t.getMinutes())}`;

export function localTime(time, exact) {
  const t = new Date(time);
  if (Number.isNaN(t.getTime())) return time;
  const text = `${t.getFullYear()}-${pad(t.getMonth() + 1)}-${pad(t.getDate())} ${clock(t)}:${pad(t.getSeconds())}`;
  return exact ? `${text}.${pad(t.getMilliseconds(), 3)}` : text;
}

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

// span writes a length of time in two units at most.
export function span(ms) {
  if (ms < 1000) return `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  const i = units.findIndex(([, size]) => seconds >= size);
  const [name, size] = units[i];
  const rest = i < units.length - 1 && Math.floor((seconds % size) / units[i + 1][1]);
  return Math.floor(seconds / size) + name + (rest ? ` ${rest}${units[i + 1][0]}` : "");
}

// relative goes by the server's clock, which decides what is due.
export function relative(time, now) {
  const ms = new Date(time) - new Date(now);
  if (Math.abs(ms) < 1000) return "now";
  return ms > 0 ? `in ${span(ms)}` : `${span(-ms)} ago`;
}

export function bytes(n) {
  if (n < 1024) return `${n} B`;
  return n < 1 << 20 ? `${(n / 1024).toFixed(1)} KiB` : `${(n / (1 << 20)).toFixed(1)} MiB`;
}
