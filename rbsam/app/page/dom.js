// Builds elements. Text always goes in as text nodes, so a name or a note can never become markup.
import { leaflet } from "./leaflet/index.js";

export const L = leaflet;
export const byId = (id) => document.getElementById(id);

/** An element with these properties. A child is a node or text; a false one is left out. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const paragraph = (className, ...children) => element("p", { className }, ...children);
export const keyCap = (key) => element("kbd", {}, key);
export const counted = (count, noun) =>
  count === 1 ? `1 ${noun}` : `${count.toLocaleString("en")} ${noun}s`;

/** A button that runs one of the commands in commands.js. */
export function commandButton(command, label, key = "", className = "") {
  const button = element("button", { className }, label, key && " ", key && keyCap(key));
  button.dataset.command = command;
  return button;
}

/** A Leaflet marker that shows an element. */
export function pin(place, content, options = {}) {
  const icon = L.divIcon({ className: "pin", html: content, iconSize: [0, 0] });
  return L.marker(place, { icon, keyboard: false, ...options });
}

const MOST_BADGES = 60; // in one view: more would hide the seabed, and each other

/** Whether so many contacts in one view are drawn as dots. */
export const isCrowd = (count) => count > MOST_BADGES;

/** A contact's number in a ring, or only a dot in a crowd. */
export function badge(place, number, style, isDot) {
  if (isDot) return L.circleMarker(place, { className: `dot ${style}`, radius: 4 });
  const zIndexOffset = style.includes("is-selected") ? 1000 : 0;
  return pin(place, span(`badge ${style}`, String(number)), { zIndexOffset });
}

/**
 * A function that shows a list of items, and returns what `draw` has made of each. An item is drawn
 * again only if its `look` has changed, so one edit among a thousand contacts stays quick.
 */
export function drawnOnce(look, draw) {
  let drawn = new Map();
  return (items) => {
    const earlier = drawn;
    drawn = new Map();
    for (const item of items) {
      const key = JSON.stringify(look(item));
      drawn.set(key, earlier.get(key) ?? draw(item));
    }
    for (const [key, drawing] of earlier) if (!drawn.has(key)) drawing.remove();
    return [...drawn.values()];
  };
}

const TOAST_MILLISECONDS = { news: 2500, error: 9000 };
let toastTimer;

export function toast(message, kind = "news") {
  const node = byId("toast");
  Object.assign(node, { textContent: message, className: `is-${kind}`, hidden: false });
  node.onclick = () => (node.hidden = getSelection().isCollapsed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (node.hidden = true), TOAST_MILLISECONDS[kind]);
}
