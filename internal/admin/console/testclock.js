// Moving the clock of a server that runs with --test-clock.

import { get, longPatience, post } from "./api.js";
import { ask } from "./change.js";
import { h } from "./dom.js";
import { parseDuration, span } from "./format.js";
import { sentences, t } from "./language.js";
import { redraw, server } from "./live.js";
import { button, input } from "./parts.js";

export function testClockButton() {
  if (!server.value?.test_clock) return null;
  const offset = server.value.clock_offset_ms;
  return button(offset ? t("Test clock +{0}", span(offset)) : t("Test clock"), advance, { id: "clock", class: "warn" });
}

function advance() {
  let text = "";
  let goal; // the offset that the last try was to reach
  const by = () => parseDuration(text);
  const typed = (event) => {
    text = event.target.value;
    goal = undefined;
    redraw();
  };
  ask({
    title: t("Move the test clock"),
    action: () => t("Move forward"),
    ready: () => by() > 0,
    body: () => [
      h("p", {}, sentences(t("Every held message comes that much closer, and those that fall due are delivered."),
        t("The clock cannot be moved back."))),
      h("label", {}, t("Move it forward by"),
        input({ id: "advance", placeholder: t("90s, 30m or 7d"), autofocus: true, oninput: typed })),
      text.trim() !== "" && !(by() > 0) && h("p", { class: "note" }, t("Write a number and a unit, like 30m.")),
    ],
    async act() {
      const step = by();
      const offset = (await get("server")).clock_offset_ms;
      if (offset !== goal) { // or else the last try has worked, though its answer was lost
        goal = offset + step;
        await post("clock/advance", { by: `${step}ms` }, { timeout: longPatience });
      }
      return { text: t("Moved the clock forward by {0}.", span(step)) };
    },
  });
}
