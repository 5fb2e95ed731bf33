// The body of a message: as text, as a hex dump, and as a file.

import { h } from "./dom.js";
import { bytes } from "./format.js";
import { sentences, t } from "./language.js";
import { button } from "./parts.js";

const shownText = 64 << 10;
const shownHex = 2 << 10;
const compressions = { zlib: "zlib", lz4: "LZ4", zstd: "Zstandard" };

// readBody prepares the body of a message from the API, which has undone its compression.
export function readBody({ body = "", body_base64: base64 }) {
  if (!base64) {
    const data = new TextEncoder().encode(body);
    return { data, text: decodeStart(data, "utf-8") };
  }
  const data = Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));
  const gbk = decodeStart(data, "gb18030");
  const isText = !/[\0-\x08\x0e-\x1f\ufffd]/.test(gbk);
  return { data, text: isText && gbk, hex: hexDump(data.subarray(0, shownHex)) };
}

// decodeStart leaves out a character that the cut has split.
const decodeStart = (data, encoding) =>
  new TextDecoder(encoding).decode(data.subarray(0, shownText), { stream: data.length > shownText });

function hexDump(data) {
  const perLine = 16;
  const hex = (n, width) => n.toString(16).padStart(width, "0");
  const lines = [];
  for (let at = 0; at < data.length; at += perLine) {
    const some = [...data.subarray(at, at + perLine)];
    const digits = some.map((byte) => hex(byte, 2)).join(" ").padEnd(3 * perLine);
    const letters = some.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${hex(at, 4)}  ${digits} ${letters}`);
  }
  return lines.join("\n");
}

function download(name, data) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  anchor.download = name;
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}

export function drawBody(m, { body: { data, text, hex }, size, compression, body_note: note }) {
  const sizes = compression
    ? t("{0}, sent as {1} with {2}", bytes(data.length), bytes(size), compressions[compression])
    : bytes(data.length);
  const cut = (shown) =>
    data.length > shown && t("Only the first {0} are shown. The download has all of it.", bytes(shown));
  const part = (id, content, ...notes) =>
    [h("p", { class: "note" }, sentences(...notes)), h("pre", { id, tabindex: 0 }, content)];
  return h("section", { class: "body" },
    h("div", { class: "head" }, h("h3", {}, t("Body"), " ", h("small", {}, sizes)),
      button(t("Download"), () => download(`${m.id}.${hex ? "bin" : "txt"}`, data), { id: "download" })),
    note && h("p", { class: "note" }, note),
    Boolean(text) && part("body", text, hex && t("It is not UTF-8, but it can be read as GBK."), cut(shownText)),
    hex && part("hex", hex, !text && t("It is not text, so it is shown in hex."), cut(shownHex)));
}
