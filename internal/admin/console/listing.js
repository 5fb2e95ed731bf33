// The rows of a list of messages.
//
// On a busy server, the first rows would all be replaced between one look and the next. So the rows stay where they
// are, while what each one says is kept true. They are replaced when the user asks for that, or changes something.

import { get, lookUp } from "./api.js";
import { Feed, ownChanges } from "./live.js";
import { place } from "./place.js";

export const pageSize = 50;
export const mostRows = 500;

// wantedRows is how many rows the URL asks for.
export const wantedRows = () => Math.min(Math.max(parseInt(place().query.rows, 10) || 0, pageSize), mostRows);

// A Listing's value has:
//   - rows, of which some may be gone, and next, the cursor after them;
//   - outdated, if a new listing would have other rows, or another order;
//   - shifted, if that was so when more rows were loaded.
export class Listing extends Feed {
  #asked;

  constructor(filter, cursor) {
    const asked = { reloads: 0 };
    super((before, signal) =>
      load({ ...filter, cursor, limit: wantedRows() }, asked.reloads + ownChanges, before, signal));
    this.#asked = asked;
  }

  // reload replaces the rows.
  reload() {
    this.#asked.reloads++;
    this.refresh();
  }
}

// load keeps the rows from before, unless there is a new edition or a new limit.
// It always reads from the first row. Reading on from the last could miss a message that has moved forward.
async function load(request, edition, before, signal) {
  const { messages, next } = await get("messages", request, { signal });
  const fresh = new Map(messages.map((m) => [m.id, m])); // one that moves during the read comes twice
  const rows = [...fresh.values()];
  const listed = { rows, next, edition, limit: request.limit };
  if (!before?.rows.length || before.edition !== edition) return listed;

  const differs = before.rows.some((m, i) => m.id !== rows[i]?.id);
  if (before.limit !== request.limit) return { ...listed, shifted: differs && before.limit < request.limit };
  if (!differs && before.rows.length === rows.length) return { ...listed, shifted: before.shifted };

  const missing = await lookUp(before.rows.filter((m) => !m.gone && !fresh.has(m.id)).map((m) => m.id), signal);
  const asItIsNow = (m) => {
    const found = fresh.get(m.id) ?? missing.get(m.id) ?? m;
    return found.gone ? { ...m, ...found } : found;
  };
  return { ...before, rows: before.rows.map(asItIsNow), outdated: true };
}
