// The map: tracks, coverage, the mosaic and the contacts.
import { chooseContact, openFile } from "./actions.js";
import { L, badge, byId, drawnOnce, isCrowd, span } from "./dom.js";
import { get, newestOnly } from "./server.js";
import { sheet } from "./sheet.js";
import { contactStatus, selectedContact, state, update, watch } from "./state.js";

const MAX_ZOOM = 23;
const FAR = 20_000; // metres: the map shows only the files that lie this near to the open one

const map = L.map("map", {
  center: [0, 0],
  zoom: 1,
  maxZoom: MAX_ZOOM,
  zoomSnap: 0,
  attributionControl: false,
  keyboard: false,
  fadeAnimation: false,
  zoomAnimation: false,
});
L.control.scale({ imperial: false }).addTo(map);
new ResizeObserver(() => map.invalidateSize()).observe(byId("map"));

const mosaic = L.tileLayer("tiles/map/{z}/{x}/{y}?layers={layers}", {
  // A page never asks twice for a picture, so the address changes as the chart grows.
  layers: () => state.chart.inputs.length + state.chart.mosaics,
  className: "mosaic",
  minZoom: 8,
  maxZoom: MAX_ZOOM,
  zIndex: 2,
});
const tracks = L.layerGroup().addTo(map);
const cursor = L.circleMarker([0, 0], { className: "cursor", radius: 4, interactive: false });
const askForChart = newestOnly();
let isSteered = false; // by the user, so that the map no longer fits itself to the files
for (const kind of ["pointerdown", "wheel"])
  byId("map").addEventListener(kind, () => (isSteered = true), true);

const footprints = () => state.chart?.inputs ?? [];
const boundsOf = ({ bounds: [west, south, east, north] }) =>
  L.latLngBounds([south, west], [north, east]);

/** A position on the same side of the antimeridian as the first file. */
function onMap([longitude, latitude]) {
  const west = footprints().find((each) => each.bounds)?.bounds[0] ?? longitude;
  return L.latLng(latitude, longitude - 360 * Math.round((longitude - west) / 360));
}

/** Show the open file and those near it, unless the user's own view has that file in it. */
function showSite() {
  const open = footprints()[state.input];
  const all = footprints()
    .filter((each) => each.bounds)
    .map(boundsOf);
  const home = open?.bounds ? boundsOf(open) : all[0];
  if (!home || (isSteered && (!open?.bounds || map.getBounds().intersects(home)))) return;
  const near = all.filter((each) => each.getCenter().distanceTo(home.getCenter()) < FAR);
  map.fitBounds(
    near.reduce((whole, each) => whole.extend(each), home),
    { animate: false, padding: [8, 8] },
  );
}

export function swapViews() {
  const isSwapped = document.body.classList.toggle("is-swapped");
  byId("swap").firstChild.textContent = isSwapped ? "Back to the picture" : "Enlarge";
  map.invalidateSize();
  sheet.invalidateSize();
  update({ visits: state.visits + 1 }); // the picture fits its sighting into its new size
  isSteered = false;
  showSite();
  showStatus();
}

function drawTracks() {
  tracks.clearLayers();
  footprints().forEach((footprint, index) => {
    if (!footprint.bounds) return;
    for (const part of ["coverage", "track"]) {
      const className = `${part} ${index === state.input ? "is-open" : ""}`;
      // A line is picked by its track, since its coverage lies over that of others.
      const interactive = part === "track" || !footprint.track.coordinates.length;
      const layer = L.geoJSON(footprint[part], { className, interactive }).addTo(tracks);
      layer.bindTooltip(span("", state.survey.inputs[index]), { sticky: true });
      layer.on("click", () => openFile(index));
    }
  });
  showSite();
}

const showPins = drawnOnce(
  (pin) => pin,
  ({ number, place, style, isDot }) =>
    badge(place, number, style, isDot)
      .on("click", () => chooseContact(state.contacts.get(number)))
      .addTo(map),
);

function drawPins() {
  if (!footprints().length) return; // the map does not know yet where to look
  const view = map.getBounds().pad(0.1);
  const inView = [...state.contacts.values()].filter(
    ({ position }) => position && view.contains(onMap(position)),
  );
  showPins(
    inView.map((contact) => {
      const isSelected = contact === selectedContact();
      return {
        number: contact.number,
        place: onMap(contact.position),
        style: `${contactStatus(contact)} ${isSelected ? "is-selected" : ""}`,
        isDot: isCrowd(inView.length) && !isSelected,
      };
    }),
  );
}

function showSelected() {
  const position = selectedContact()?.position;
  if (position) map.panInside(onMap(position), { padding: [30, 30], animate: false });
}

function showStatus() {
  const task = state.server.tasks.map;
  const isBusy = ["idle", "running"].includes(task.state);
  const hasPlaces = footprints().some((each) => each.bounds);
  const isSwapped = document.body.matches(".is-swapped");
  const open = footprints()[state.input];
  let cover =
    open && !open.bounds && !isSwapped
      ? "This file has no coordinates.\nEnlarge the map to see the others."
      : "";
  if (!hasPlaces)
    cover = isBusy
      ? "Reading the tracks…"
      : task.message || "No file has coordinates, so there is no map.";
  byId("map-message").textContent = cover;
  const status = isBusy ? `${task.message}… ${Math.round(100 * (task.share ?? 0))}%` : task.message;
  Object.assign(byId("map-status"), { textContent: status, hidden: Boolean(cover) || !status });
  byId("map-buttons").hidden = !hasPlaces && !isSwapped;
}

function offerBasemap() {
  if (!state.survey.basemap) return;
  const options = { maxZoom: MAX_ZOOM, maxNativeZoom: 18, zIndex: 1, referrerPolicy: "origin" };
  const basemap = L.tileLayer(state.survey.basemap, options).addTo(map);
  byId("basemap").hidden = false;
  byId("basemap").onchange = ({ target }) =>
    target.checked ? basemap.addTo(map) : basemap.remove();
}

map.on("moveend", drawPins);
watch(() => state.survey.basemap, offerBasemap);
watch(
  () => state.server.chart_size,
  () =>
    askForChart(async () => {
      update({ chart: await get("chart") });
      mosaic.remove();
      if (footprints().some((each) => each.bounds)) mosaic.addTo(map);
    }),
);
watch(() => [footprints().length, state.input], drawTracks);
watch(() => [footprints().length, state.revision, state.selected], drawPins);
watch(() => [footprints().length, state.selected, state.visits], showSelected);
watch(() => [footprints().length, state.input, state.server.tasks.map], showStatus);
watch(
  () => state.cursor,
  () => (state.cursor ? cursor.setLatLng(onMap(state.cursor)).addTo(map) : cursor.remove()),
);
