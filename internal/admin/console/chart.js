// The two kinds of chart.

import { h } from "./dom.js";
import { compact } from "./format.js";

// ceiling returns a top for an axis whose half is a round number too.
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return [2, 4, 6, 8, 10].map((n) => n * power).find((top) => top >= most);
}

// bars takes items of {key, value, tip, link, label}. Only some should have a label.
// A narrow screen shows every second one of those.
export function bars(items) {
  const top = ceiling(Math.max(...items.map((item) => item.value)));
  const labelled = items.filter((item) => item.label);
  const column = (item) =>
    h("a", { key: item.key, title: item.tip, "aria-label": item.tip, href: item.value > 0 && item.link },
      h("i", { style: item.value ? `height: max(2px, ${(100 * item.value) / top}%)` : "" }),
      item.label && h("small", { class: labelled.indexOf(item) % 2 === 1 && "minor" }, item.label));
  return h("div", { class: "chart" },
    h("div", { class: "axis" }, [top, top / 2, 0].map((n) => h("small", {}, compact(n)))),
    h("div", { class: "bars" }, items.map(column)));
}

export function sparkline(values) {
  const top = Math.max(...values, 1e-9);
  const last = values.length - 1;
  const points = values.map((value, i) => `${i},${29 - (27 * value) / top}`).join(" ");
  return h("svg", { class: "spark", viewBox: `0 0 ${last} 30`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("polygon", { points: `0,30 ${points} ${last},30` }), h("polyline", { points }));
}
