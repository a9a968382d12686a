// Draws the sightings on the picture, and the handles by which a person moves their corners.
import { chooseSighting } from "./actions.js";
import { L, pin, span, toast } from "./dom.js";
import { edit } from "./server.js";
import { boundsOf, isOnSheet, sheet, toPixels, toSheet } from "./sheet.js";
import { selectedSighting, state, watch } from "./state.js";

const FEWEST_CORNERS = 3;
const outlines = L.layerGroup().addTo(sheet);
const handles = L.layerGroup().addTo(sheet);

const onSheet = (polygons, input) =>
  polygons.map((rings) => rings.map((ring) => ring.map((point) => toSheet(point, input))));

function draw(sighting) {
  const { input } = sighting;
  const isSelected = sighting.id === state.selected;
  const style = `${sighting.verdict} ${isSelected ? "is-selected" : ""}`;
  const bounds = boundsOf(sighting);
  const badge = span(`badge is-above ${style}`, String(sighting.contact));
  const layers = [pin([bounds.getSouth(), bounds.getCenter().lng], badge)];
  layers[0].on("click", () => chooseSighting(sighting));
  if (!sighting.outline.length) {
    layers.push(L.rectangle(bounds, { className: "sketch", interactive: false }));
  } else if (!(isSelected && state.tool === "corners")) {
    const options = { className: `outline ${style}`, bubblingMouseEvents: state.tool !== "move" };
    const outline = L.polygon(onSheet(sighting.outline, input), options);
    // Other tools need the click for themselves.
    const isPicking = () => state.isJoining || ["move", "corners"].includes(state.tool);
    layers.push(outline.on("click", () => isPicking() && chooseSighting(sighting)));
  }
  if (isSelected) {
    layers.push(
      L.polygon(onSheet(sighting.shadow, input), { className: "shadow", interactive: false }),
    );
    for (const [points, style, sign] of [
      [sighting.include, "accepted", "+"],
      [sighting.exclude, "rejected", "−"],
    ]) {
      const mark = (point) =>
        pin(toSheet(point, input), span(`click ${style}`, sign), { interactive: false });
      if (!sighting.is_drawn) layers.push(...points.map(mark));
    }
  }
  for (const layer of layers) outlines.addLayer(layer);
}

function handle(place, className, size, title) {
  const icon = L.divIcon({ className: `handle ${className}`, iconSize: [size, size] });
  return L.marker(place, { icon, title, draggable: true, keyboard: false }).addTo(handles);
}

function drawCorners(sighting) {
  const { id, input, stamp } = sighting;
  const polygons = structuredClone(sighting.corners);
  const options = { className: `outline is-selected ${sighting.verdict}`, interactive: false };
  const preview = L.polygon(onSheet(polygons, input), options).addTo(handles);

  function save() {
    const isRing = (ring) => ring.length >= FEWEST_CORNERS;
    const kept = polygons.filter(([outer]) => isRing(outer)).map((rings) => rings.filter(isRing));
    if (!kept.length) {
      toast("An outline needs three corners. Delete removes all of it.", "error");
      return drawHandles();
    }
    handles.eachLayer((layer) => layer.dragging?.disable()); // until the new outline has come
    edit(`sightings/${id}/corners`, { stamp, polygons: kept }).then(drawHandles);
  }

  function follow(marker, ring, index) {
    marker.on("dragend", save).on("drag", ({ latlng }) => {
      ring[index] = toPixels(latlng, input);
      preview.setLatLngs(onSheet(polygons, input));
    });
  }

  for (const ring of polygons.flat()) {
    ring.forEach((corner, index) => {
      const next = ring[(index + 1) % ring.length];
      const middle = [(corner[0] + next[0]) / 2, (corner[1] + next[1]) / 2];
      const between = handle(toSheet(middle, input), "between", 8, "Drag to add a corner");
      follow(
        between.on("dragstart", () => ring.splice(index + 1, 0, middle)),
        ring,
        index + 1,
      );

      const marker = handle(
        toSheet(corner, input),
        "corner",
        11,
        "Drag to move, right-click to remove",
      );
      follow(marker.setZIndexOffset(1000), ring, index);
      marker.once("contextmenu", () => {
        ring.splice(index, 1);
        save();
      });
    });
  }
}

function drawHandles() {
  handles.clearLayers();
  const sighting = selectedSighting();
  if (!sighting || !isOnSheet(sighting.input) || state.hidesOutlines) return;
  if (state.tool === "corners") drawCorners(sighting);
  if (!sighting.shadow_handle || !["move", "corners"].includes(state.tool)) return;
  const { id, input, stamp } = sighting;
  const title = "The shadow's end, which sets the height. Drag to move it";
  const end = handle(toSheet(sighting.shadow_handle, input), "shadow-end", 14, title);
  end.setZIndexOffset(2000).on("dragend", () => {
    edit(`sightings/${id}/shadow`, { stamp, end: toPixels(end.getLatLng(), input) }).then(
      drawHandles,
    );
  });
}

const view = () => [Boolean(state.sheet), state.selected, state.tool, state.hidesOutlines];

watch(
  () => [view(), state.revision],
  () => {
    outlines.clearLayers();
    if (state.hidesOutlines) return;
    for (const sighting of state.sightings.values()) if (isOnSheet(sighting.input)) draw(sighting);
  },
);
// Handles stay as they are while other contacts change, since one may be in the middle of a drag.
watch(() => [view(), selectedSighting()?.stamp, selectedSighting()?.verdict], drawHandles);
