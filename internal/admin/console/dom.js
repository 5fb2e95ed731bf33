// Describes elements, and updates the page to match. A node that is described again is kept, and with it
// the focus, the scroll position and the selection. Text only ever becomes text nodes, so nothing that a
// producer sent is markup.

// h describes an element. Children that are false, null or undefined are left out. Besides HTML's attributes:
//   - key names an element among its siblings. Without one, it is known by its position.
//   - onmount is called with the element, once it is in the page.
//   - value and checked are set only when their description changes, so that what the user types stays.
export const h = (tag, attributes = {}, ...children) => ({ tag, attributes, children });

// For each element: the attributes that it was last given, and its child nodes by name.
const lastAttributes = new WeakMap();
const lastChildren = new WeakMap();

// render makes an element's children match their descriptions.
export function render(parent, children) {
  const old = lastChildren.get(parent) ?? new Map();
  const nodes = new Map();
  for (const [name, child] of named(children)) {
    const node = old.get(name) ?? create(child, parent);
    update(node, child);
    nodes.set(name, node);
  }
  for (const [name, node] of old) {
    if (!nodes.has(name)) remove(node);
  }
  arrange(parent, nodes.values());
  lastChildren.set(parent, nodes);
}

// named yields each child with its name. A child that is left out still has a position, so others keep theirs.
function* named(children, path = "") {
  for (const [i, child] of children.entries()) {
    const position = `${path}.${i}`;
    if (Array.isArray(child)) yield* named(child, position);
    else if (child?.attributes?.key !== undefined) yield [`${child.tag} ${path} ${child.attributes.key}`, child];
    else if (child !== false && child != null) yield [`${child.tag ?? "text"}${position}`, child];
  }
}

function create(child, parent) {
  if (!child.tag) return document.createTextNode("");
  const namespace = child.tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = document.createElementNS(namespace, child.tag);
  if (child.attributes.onmount) queueMicrotask(() => child.attributes.onmount(element));
  return element;
}

function remove(node) {
  if (node instanceof HTMLDialogElement) node.close(); // gives the focus back
  node.remove();
}

function update(node, child) {
  if (!child.tag) {
    const text = visible(String(child));
    if (node.data !== text) node.data = text;
    return;
  }
  render(node, child.children); // first, because a select needs its options before its value
  const old = lastAttributes.get(node) ?? {};
  for (const name of Object.keys({ ...old, ...child.attributes })) {
    if (old[name] !== child.attributes[name]) setAttribute(node, name, child.attributes[name]);
  }
  lastAttributes.set(node, child.attributes);
}

function setAttribute(element, name, value) {
  if (name === "key" || name === "onmount") return;
  if (name.startsWith("on")) element[name] = (event) => void value?.(event); // a result of false would cancel the event
  else if (name === "value" || name === "checked") element[name] = value ?? "";
  else if (name === "style") element.style.cssText = value ?? ""; // the page's security policy forbids the attribute
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

// arrange puts nodes in order. Moving a node drops its focus and selection, so the others move around that one.
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    const staysAhead = next && node !== next && inUse(node) && isAfter(node, next);
    if (node === next || staysAhead) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);

const isAfter = (node, other) => other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;

// Control codes, spaces with no width and marks of direction would be invisible, or would reorder what is around them.
const hidden = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]/g;

function escape(c) {
  const code = c.charCodeAt(0).toString(16);
  return code.length > 2 ? `\\u${code.padStart(4, "0")}` : `\\x${code.padStart(2, "0")}`;
}

const visible = (text) => text.replaceAll("\r\n", "\n").replace(hidden, escape);
