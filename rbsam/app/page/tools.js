// What the mouse does on the picture: each tool, and the hint that explains it.
import { L, byId, commandButton, pin, span } from "./dom.js";
import { edit, get, newestOnly, post } from "./server.js";
import { isOnSheet, sheet, toPixels, wholeSheet } from "./sheet.js";
import { selectedSighting, state, update, watch } from "./state.js";

export const TOOLS = {
  move: {
    label: "Move",
    key: "V",
    hint: "Drag to move, scroll to zoom. Shift-drag a box to outline a wreck.",
  },
  outline: {
    label: "Outline",
    key: "B",
    hint: "Drag a box around a wreck, or click on it. Hold Space to move.",
  },
  include: {
    label: "Include",
    key: "I",
    hint: "Click on a part that the outline misses.",
    edits: true,
  },
  exclude: {
    label: "Exclude",
    key: "X",
    hint: "Click on a part that is not the wreck.",
    edits: true,
  },
  corners: {
    label: "Corners",
    key: "C",
    hint: "Drag a corner, or the violet end of the shadow. Right-click removes a corner.",
    edits: true,
  },
  draw: {
    label: "Draw",
    key: "D",
    hint: "Click each corner, and then the first again or Enter. Esc cancels.",
  },
  ruler: {
    label: "Ruler",
    key: "M",
    hint: "Drag from one point to another to measure over the seabed.",
  },
};
const SMALLEST_DRAG = 6; // pixels of the screen: a shorter one is a click
const CLOSING_REACH = 10; // likewise, from the first corner of a drawn outline

const sketches = L.layerGroup().addTo(sheet);
const askForDistance = newestOnly();
let drag = null; // the button is down: where it went down, and what the drag is for
let corners = []; // of the outline that is being drawn

export const canEdit = () => isOnSheet(selectedSighting()?.input);
const sketchStyle = { className: "sketch", interactive: false };
const isNear = (one, other, reach) =>
  sheet.latLngToContainerPoint(one).distanceTo(sheet.latLngToContainerPoint(other)) < reach;

/** Ask for a new sighting at these places on the sheet. `mark` shows them until it has come. */
async function addSighting(route, places, mark) {
  mark.addTo(sheet).getElement().classList.add("is-waiting");
  const points = places.map((place) => toPixels(place));
  update({ selected: null }); // so that a quick key cannot act on the one before
  const answer = await edit(
    `inputs/${state.input}/${route}`,
    { points },
    { needsModel: route === "outline" },
  );
  mark.remove();
  if (answer) update({ selected: answer.id });
}

export function finishDrawing() {
  if (corners.length < 3) return;
  const mark = L.polygon(corners, sketchStyle);
  addSighting("draw", corners, mark);
  clearSketches();
}

/** Forget a half-made outline, box or measure. Returns whether there was one. */
export function clearSketches() {
  const hadSketch = sketches.getLayers().length > 0;
  sketches.clearLayers();
  [drag, corners] = [null, []];
  return hadSketch;
}

function click(place, target) {
  if (!wholeSheet().contains(place) || state.isJoining) return;
  if (state.tool === "outline") {
    // A click on an outline selects that, so as not to add the same wreck twice.
    const isIn = (sighting) =>
      isOnSheet(sighting.input) && holds(sighting, toPixels(place, sighting.input));
    const there = target.matches("path.outline") && [...state.sightings.values()].find(isIn);
    if (there) update({ selected: there.id });
    else addSighting("outline", [place], L.circleMarker(place, sketchStyle));
  } else if (["include", "exclude"].includes(state.tool) && canEdit()) {
    const { id, input } = selectedSighting();
    const body = { point: toPixels(place, input), is_on_target: state.tool === "include" };
    edit(`sightings/${id}/click`, body, { needsModel: true });
  } else if (state.tool === "draw") {
    if (corners.length && isNear(place, corners[0], CLOSING_REACH)) return finishDrawing();
    corners.push(place);
    showCorners(place);
  }
}

const holds = ({ box }, [x, y]) => x >= box[0] && x <= box[2] && y >= box[1] && y <= box[3];

function showCorners(cursor) {
  sketches.clearLayers();
  L.polygon([...corners, cursor], sketchStyle).addTo(sketches);
  L.circleMarker(corners[0], { ...sketchStyle, radius: 5 }).addTo(sketches);
}

function showRuler(start, end, label) {
  const style = { className: "ruler", interactive: false, radius: 2 };
  for (const layer of [
    L.polyline([start, end], style),
    L.circleMarker(start, style),
    L.circleMarker(end, style),
  ]) {
    layer.addTo(sketches);
  }
  pin(end, label, { interactive: false }).addTo(sketches);
  const [[x0, y0], [x1, y1]] = [toPixels(start), toPixels(end)];
  askForDistance(async () => {
    label.textContent = (await get(`inputs/${state.input}/distance`, { x0, y0, x1, y1 })).text;
  });
}

byId("sheet").addEventListener("pointerdown", (event) => {
  drag = null; // a second finger begins a pinch, which Leaflet handles
  if (
    !state.sheet ||
    !event.isPrimary ||
    event.target.closest(".handle, .leaflet-control, .badge, .dot")
  )
    return;
  const isBoxing = state.tool === "outline" || (event.shiftKey && state.tool === "move");
  let purpose = isBoxing ? "box" : state.tool;
  if (event.button !== 0 || byId("sheet").matches(".is-panning")) purpose = "pan";
  drag = {
    purpose,
    start: sheet.mouseEventToLatLng(event),
    target: event.target,
    label: span("label"),
  };
});

addEventListener("pointermove", (event) => {
  const place = sheet.mouseEventToLatLng(event);
  if (corners.length) showCorners(place);
  if (!drag || isNear(place, drag.start, drag.hasMoved ? 0 : SMALLEST_DRAG)) return;
  drag.hasMoved = true;
  if (drag.purpose === "box" || drag.purpose === "ruler") sketches.clearLayers();
  if (drag.purpose === "box") L.rectangle([drag.start, place], sketchStyle).addTo(sketches);
  else if (drag.purpose === "ruler") showRuler(drag.start, place, drag.label);
  else {
    const offset = sheet.project(drag.start).subtract(sheet.project(place));
    sheet.panBy(offset, { animate: false });
  }
});

addEventListener("pointerup", (event) => {
  if (!drag) return;
  const { purpose, start, hasMoved, target } = drag;
  const end = sheet.mouseEventToLatLng(event);
  drag = null;
  if (!hasMoved && purpose !== "pan") click(start, target);
  if (hasMoved && purpose === "box") {
    clearSketches();
    addSighting("outline", [start, end], L.rectangle([start, end], sketchStyle));
  }
});
sheet.dragging.disable(); // the listeners above decide whether a drag moves the picture
byId("sheet").addEventListener("contextmenu", (event) => event.preventDefault());

function hint() {
  if (state.isJoining)
    return "Choose the contact to join to this one: in the list, on the map or here. Esc cancels.";
  if (state.outlining)
    return state.server.model.state === "loading" ? "Waiting for the model to load…" : "Outlining…";
  if (state.hidesOutlines) return "Outlines are hidden. H shows them again.";
  if (!state.sheet) return "";
  if (state.isLoadingTiles) return "Loading the picture…";
  if (!["move", "outline"].includes(state.tool) || !canEdit()) return TOOLS[state.tool].hint;
  const height = selectedSighting().shadow_handle
    ? " Drag the violet dot to the shadow's end."
    : "";
  return `Mend it with Include, Exclude or Corners.${height}`;
}

const buttons = Object.entries(TOOLS).map(([name, tool]) =>
  commandButton(name, tool.label, tool.key),
);
byId("tools").append(...buttons);

watch(
  () => [state.tool, canEdit(), Boolean(state.sheet)],
  () => {
    if (TOOLS[state.tool].edits && state.sheet && !canEdit()) return update({ tool: "move" });
    byId("sheet").dataset.tool = state.tool;
    for (const button of buttons) {
      const tool = TOOLS[button.dataset.command];
      button.ariaPressed = button.dataset.command === state.tool;
      button.disabled = Boolean(tool.edits && !canEdit());
      button.title = button.disabled ? "Select a sighting first." : tool.hint;
    }
  },
);
watch(() => [state.tool, state.input], clearSketches);
watch(hint, () => {
  byId("hint").textContent = hint();
  byId("hint").classList.toggle("is-busy", Boolean(state.outlining || state.isJoining));
});
watch(
  () => ["include", "exclude"].includes(state.tool) && state.selected,
  () => {
    const isClicking = ["include", "exclude"].includes(state.tool) && selectedSighting();
    if (isClicking) post(`sightings/${state.selected}/prepare`).catch(() => {}); // the click will tell
  },
);
