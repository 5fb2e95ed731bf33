// The ranges of the chart of what falls due when.

import { dayOfYear, timeOfDay } from "./format.js";
import { t } from "./language.js";

const minute = 60000;

// inMinutes steps through the time that passes, from the last round time of day.
const inMinutes = (step) => (now, i) => {
  const thisMinute = Math.floor(now / minute);
  return new Date((thisMinute - (now.getMinutes() % step) + i * step) * minute);
};

// inHours steps through the local calendar from today's midnight. When the clocks change, a step is longer or shorter.
const inHours = (step) => (now, i) => new Date(now.getFullYear(), now.getMonth(), now.getDate(), i * step);

const everyDay = (n) => (start, i) => i % n === 0 && dayOfYear(start);

export const ranges = {
  "1h": {
    name: () => t("1 hour"), buckets: 60, edge: inMinutes(1),
    label: (start) => start.getMinutes() % 10 === 0 && timeOfDay(start),
  },
  "1d": {
    name: () => t("1 day"), buckets: 48, edge: inMinutes(30),
    label: (start) => start.getHours() % 4 === 0 && start.getMinutes() === 0 && timeOfDay(start),
  },
  "7d": { name: () => t("7 days"), buckets: 56, edge: inHours(3), label: everyDay(8) },
  "40d": { name: () => t("40 days"), buckets: 40, edge: inHours(24), label: everyDay(5) },
  "1y": { name: () => t("1 year"), buckets: 53, edge: inHours(7 * 24), label: everyDay(9) },
};

// edgesOf returns where each of a range's buckets starts, and where the last ends, in epoch milliseconds.
export const edgesOf = (range, now) =>
  Array.from({ length: range.buckets + 1 }, (_, i) => range.edge(new Date(now), i).getTime());
