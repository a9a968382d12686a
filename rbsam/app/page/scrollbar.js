// Shows where the view lies along a long line, and moves it there with one drag.
import { byId } from "./dom.js";
import { sheet } from "./sheet.js";
import { state, watch } from "./state.js";

const bar = byId("scrollbar");
const sheetHeight = () => state.sheet.sheet_y.at(-1);

function showThumb() {
  const view = sheet.getBounds();
  const share = state.sheet ? (view.getNorth() - view.getSouth()) / sheetHeight() : 1;
  bar.hidden = share > 0.9;
  if (bar.hidden) return;
  const middle = Math.min(Math.max(sheet.getCenter().lat / sheetHeight(), 0), 1);
  Object.assign(bar.firstChild.style, { top: `${100 * middle}%`, height: `${100 * share}%` });
}

function follow(event) {
  if (!bar.hasPointerCapture(event.pointerId)) return;
  const { top, height } = bar.getBoundingClientRect();
  const middle = Math.min(Math.max((event.clientY - top) / height, 0), 1);
  sheet.panTo([middle * sheetHeight(), sheet.getCenter().lng], { animate: false });
}

bar.onpointermove = follow;
bar.onpointerdown = (event) => {
  bar.setPointerCapture(event.pointerId);
  follow(event);
};
sheet.on("moveend", showThumb);
watch(() => Boolean(state.sheet), showThumb);
