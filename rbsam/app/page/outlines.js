// Draws the sightings on the picture, and the handles by which a person moves their corners.
import { chooseSighting } from "./actions.js";
import { L, badge, drawnOnce, isCrowd, pin, span, toast } from "./dom.js";
import { edit } from "./server.js";
import { boundsOf, isOnSheet, sheet, toPixels, toSheet } from "./sheet.js";
import { selectedSighting, state, watch } from "./state.js";

const FEWEST_CORNERS = 3;
const handles = L.layerGroup().addTo(sheet);

const onSheet = (polygons, input) =>
  polygons.map((rings) => rings.map((ring) => ring.map((point) => toSheet(point, input))));

/** Above the outline's highest corner. */
function badgePlace({ outline, box, input }) {
  const corners = outline.length ? outline.flat(2) : [[(box[0] + box[2]) / 2, box[1]]];
  return toSheet(
    corners.reduce((highest, corner) => (corner[1] < highest[1] ? corner : highest)),
    input,
  );
}

/** The shadow of the selected sighting, and the clicks that have shaped it. */
function evidence({ shadow, include, exclude, is_drawn, input }) {
  const options = { interactive: false };
  const marks = (points, style, sign) =>
    points.map((point) => pin(toSheet(point, input), span(`click ${style}`, sign), options));
  const clicks = [...marks(include, "accepted", "+"), ...marks(exclude, "rejected", "−")];
  return [
    L.polygon(onSheet(shadow, input), { className: "shadow", ...options }),
    ...(is_drawn ? [] : clicks),
  ];
}

function draw({ sighting, isSelected, isDot, showsCorners }) {
  const style = `${sighting.verdict} ${isSelected ? "is-selected" : ""}`;
  const choose = () => chooseSighting(state.sightings.get(sighting.id));
  const mark = badge(badgePlace(sighting), sighting.contact, `is-above ${style}`, isDot);
  const layers = [mark.on("click", choose)];
  if (isSelected) layers.push(...evidence(sighting));
  if (!sighting.outline.length) {
    layers.push(L.rectangle(boundsOf(sighting), { className: "sketch", interactive: false }));
  } else if (!showsCorners && !isDot) {
    const corners = onSheet(sighting.outline, sighting.input);
    const outline = L.polygon(corners, { className: `outline ${style}` });
    // Other tools need the click for themselves.
    const isPicking = () => state.isJoining || ["move", "corners"].includes(state.tool);
    layers.push(outline.on("click", () => isPicking() && choose()));
  }
  return L.layerGroup(layers).addTo(sheet);
}

const showOutlines = drawnOnce(
  ({ sighting: { id, stamp, verdict, contact }, ...how }) => [id, stamp, verdict, contact, how],
  draw,
);

/** Only the sightings in and near the view are drawn. */
function drawOutlines() {
  const view = sheet.getBounds().pad(0.2);
  const isShown = (sighting) =>
    !state.hidesOutlines && isOnSheet(sighting.input) && view.intersects(boundsOf(sighting));
  const shown = [...state.sightings.values()].filter(isShown);
  showOutlines(
    shown.map((sighting) => {
      const isSelected = sighting.id === state.selected;
      const isDot = isCrowd(shown.length) && !isSelected;
      return { sighting, isSelected, isDot, showsCorners: isSelected && state.tool === "corners" };
    }),
  );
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
  if (!sighting.shadow_handle || !["move", "outline", "corners"].includes(state.tool)) return;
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

sheet.on("moveend", drawOutlines);
watch(() => [view(), state.revision, state.failures], drawOutlines);
// Handles stay as they are while other contacts change, since one may be in the middle of a drag.
watch(() => [view(), selectedSighting()?.stamp, selectedSighting()?.verdict], drawHandles);
