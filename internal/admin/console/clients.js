// Who is connected.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, relative } from "./format.js";
import { sentences, t } from "./language.js";
import { Feed, server } from "./live.js";
import { choices, code, contains, copyable, empty, heading, placeholder, searchBox, table } from "./parts.js";
import { here, place } from "./place.js";

const shown = 500;

export const protocolNames = { remoting: "remoting", grpc: "gRPC", http: "ONS HTTP" };

function connectedTo(c) {
  if (c.protocol !== "remoting") return "–";
  return c.broker ? t("Broker {0}", c.broker) : t("Name server");
}

function groups(c) {
  const line = (role, names) => names && h("div", {}, h("small", {}, role), " ", names.join(", "));
  return [line(t("produces as"), c.producer_groups), line(t("consumes as"), c.consumer_groups)];
}

function mentions(c, search) {
  const facts = [c.addr, c.client_id, c.language, c.version, c.access_key, c.producer_groups, c.consumer_groups];
  return contains(facts.join("\n"), search);
}

function rows(clients, now) {
  if (clients.length === 0) return empty(t("No client matches"));
  const foot = clients.length > shown
    ? t("The oldest {0} of {1} connections. Search to find the others.", shown, clients.length)
    : t("{0} connection(s)", clients.length);
  return [
    table([
      [t("Address"), (c) => c.addr, "mono"],
      [t("Protocol"), (c) => protocolNames[c.protocol]],
      [t("Connected to"), connectedTo],
      [t("Library"), (c) => [c.language, c.version].filter(Boolean).join(" · ") || "–", "wrap"],
      [t("Client id"), (c) => (c.client_id ? copyable(c.client_id) : "–"), "wrap"],
      [t("Groups"), groups, "wrap"],
      clients.some((c) => c.access_key) && [t("Account"), (c) => c.access_key ?? "–", "wrap"],
      [t("Since"), (c) => relative(c.since, now)],
    ], clients.slice(0, shown), (c) => ({ key: `${c.addr} ${c.broker} ${c.protocol} ${c.since}` })),
    h("p", { class: "foot" }, foot),
  ];
}

export function clients() {
  const feed = new Feed((_, signal) => get("clients", {}, { signal }));
  const search = { text: "" };

  function list({ clients: all, now }) {
    if (all.length === 0) {
      const address = code(server.value.name_server);
      return empty(t("No client is connected"), t("Give an application {0} as its name server or endpoint.", address));
    }
    const chosen = place().query.protocol ?? "";
    const over = (protocol) => all.filter((c) => (!protocol || c.protocol === protocol) && mentions(c, search));
    const links = Object.entries({ "": t("All"), ...protocolNames }).map(([protocol, name]) =>
      [`${name} ${count(over(protocol).length)}`, here({ protocol }), protocol === chosen]);
    return [
      h("div", { class: "head" }, choices(t("Protocol"), links), searchBox(t("Address, id or group"), search)),
      rows(over(chosen), now),
    ];
  }

  const draw = () => [
    heading(t("Clients"), sentences(t("Connections to this replica."),
      t("A remoting client has one for the name server, and one for each broker."))),
    h("section", { class: "card", id: "results" }, feed.value ? list(feed.value) : placeholder(feed)),
  ];
  return { feeds: [feed], draw };
}
