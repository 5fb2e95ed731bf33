// The two kinds of chart.

import { h, svg } from "./dom.js";
import { compact } from "./format.js";

// ceiling returns a top for an axis whose half is a round number too.
function ceiling(most) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most, 2)));
  return [2, 4, 6, 8, 10].map((n) => n * power).find((top) => top >= most);
}

// bars takes items of {value, tip, link, label}. Only some should have a label.
export function bars(items) {
  const top = ceiling(Math.max(...items.map((item) => item.value)));
  const column = (item) => {
    const bar = h("i");
    bar.style.height = item.value ? `max(2px, ${(100 * item.value) / top}%)` : 0;
    return h("a", { title: item.tip, "aria-label": item.tip, href: item.value ? item.link : undefined }, bar, item.label && h("small", {}, item.label));
  };
  return h("div", { class: "chart" },
    h("div", { class: "axis" }, [top, top / 2, 0].map((n) => h("small", {}, compact(n)))),
    h("div", { class: "bars" }, items.map(column)));
}

export function sparkline(values) {
  const top = Math.max(...values, 1e-9);
  const points = values.map((value, i) => `${i},${29 - (27 * value) / top}`).join(" ");
  return svg("svg", { class: "spark", viewBox: `0 0 ${values.length - 1} 30`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { points: `0,30 ${points} ${values.length - 1},30` }), svg("polyline", { points }));
}
