// Asks for the token.

import { token } from "./api.js";
import { h } from "./dom.js";
import { sentences, t } from "./language.js";
import { banner, code } from "./parts.js";

export function signInForm(signIn) {
  const submit = (event) => {
    event.preventDefault();
    token.set(event.target.token.value.trim());
    signIn();
  };
  return h("form", { class: "card sign-in", onsubmit: submit },
    h("h1", {}, t("Sign in")),
    h("p", {}, sentences(t("Enter the value that this server was given as {0}.", code("--admin-token")),
      t("It is kept until you sign out or close the tab."))),
    token.get() && banner("bad", t("That token is wrong."), t("Check the server's flags, or TMINUS_ADMIN_TOKEN.")),
    h("label", {}, t("Token"), h("input", {
      type: "password", name: "token", required: true, pattern: "[ -~]+", autocomplete: "current-password",
      onmount: (field) => field.focus(),
    })),
    h("button", { type: "submit", class: "solid" }, t("Sign in")));
}
