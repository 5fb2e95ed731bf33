// Who is connected.

import { get } from "./api.js";
import { empty, fill, h, heading, table } from "./dom.js";
import { plural, relative } from "./format.js";

const shown = 500;
const protocols = { remoting: "remoting", grpc: "gRPC", http: "ONS HTTP" };

function connectedTo(c) {
  if (c.protocol !== "remoting") return "–";
  return c.broker ? `broker ${c.broker}` : "name server";
}

export function clients() {
  const results = h("section", { class: "card", id: "results" });
  async function load() {
    const { clients, now } = await get("clients");
    const groups = (c) => [["produces as", c.producer_groups], ["consumes as", c.consumer_groups]]
      .map(([role, names]) => names && h("div", {}, h("small", {}, role), " ", names.join(", ")));
    fill(results, clients.length === 0 ? empty("No client is connected", "Give an application tminus's ", h("code", {}, "--listen"), " address as its name server.") : [
      table([
        ["Address", (c) => c.addr, "mono"], ["Protocol", (c) => protocols[c.protocol]], ["Connected to", connectedTo],
        ["Language", (c) => c.language ?? "–"], ["Version", (c) => c.version ?? "–"], ["Client id", (c) => c.client_id ?? "–", "text"],
        ["Groups", groups, "wrap"], ["Account", (c) => c.access_key ?? "–", "text"], ["Since", (c) => relative(c.since, now)],
      ], clients.slice(0, shown)),
      h("p", { class: "foot" }, plural(clients.length, "connection"), clients.length > shown && `; the oldest ${shown} are shown, and /api/v1/clients has all`),
    ]);
  }
  const lead = "Connections to this replica. A remoting client has one for the name server, and one for each broker.";
  return { element: h("div", { class: "stack" }, heading("Clients", lead), results), load };
}
