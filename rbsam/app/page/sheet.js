// The sonar picture: its tiles, its look, its scale bar and the position under the cursor.
// Leaflet's latitude and longitude are the y and x of the sheet, which is in true proportions.
import { L, byId, counted, paragraph, toast } from "./dom.js";
import { get, newestOnly } from "./server.js";
import { selectedSighting, state, update, watch } from "./state.js";

const ZOOMS = { minZoom: -16, maxZoom: 5 };
const PALETTES = { grey: "", amber: "sepia(1) saturate(2.4) hue-rotate(-8deg) brightness(0.92)" };
const LONGEST_SCALE_BAR = 130; // pixels of the screen
const TALL = 2.5; // screens: a longer line opens at its start, and not as a whole

export const sheet = L.map("sheet", {
  ...ZOOMS,
  crs: { ...L.CRS.Simple, transformation: L.transformation(1, 0, 1, 0) },
  center: [0, 0],
  zoom: 0,
  zoomSnap: 0,
  zoomDelta: 0.75,
  attributionControl: false,
  boxZoom: false,
  doubleClickZoom: false,
  keyboard: false,
  fadeAnimation: false,
  zoomAnimation: false,
});
new ResizeObserver(() => sheet.invalidateSize()).observe(byId("sheet"));

let tiles = null;

function interpolate(value, from, to) {
  const found = from.findIndex((knot) => knot > value);
  const next = found < 0 ? from.length - 1 : Math.max(found, 1);
  const share = (value - from[next - 1]) / (from[next] - from[next - 1]);
  return to[next - 1] + share * (to[next] - to[next - 1]);
}

/** Where a pixel position of an input lies. The tiles of a mosaic share one sheet. */
export function toSheet([x, y], input = state.input) {
  const [left, top] = state.sheet.corners[input];
  return L.latLng(interpolate(y + top, state.sheet.rows, state.sheet.sheet_y), x + left);
}

/** The inverse of `toSheet`. */
export function toPixels({ lat, lng }, input = state.input) {
  const [left, top] = state.sheet.corners[input];
  return [lng - left, interpolate(lat, state.sheet.sheet_y, state.sheet.rows) - top];
}

export const isOnSheet = (input) => Boolean(state.sheet && input in state.sheet.corners);
export const wholeSheet = () =>
  L.latLngBounds([0, 0], [state.sheet.sheet_y.at(-1), state.sheet.width]);
export const showWhole = () => state.sheet && sheet.fitBounds(wholeSheet(), { animate: false });

export function boundsOf({ box, input }) {
  return L.latLngBounds(toSheet(box.slice(0, 2), input), toSheet(box.slice(2), input));
}

function showStart() {
  const screen = sheet.getSize();
  const screenHeight = screen.y * Math.max(state.sheet.width / screen.x, 1); // on the sheet
  if (state.sheet.sheet_y.at(-1) < TALL * screenHeight) return showWhole();
  sheet.fitBounds(
    [
      [0, 0],
      [screenHeight, state.sheet.width],
    ],
    { animate: false },
  );
}

function showSelected() {
  const sighting = selectedSighting();
  if (!sighting || !isOnSheet(sighting.input)) return false;
  const around = boundsOf(sighting).pad(0.7);
  if (sheet.getBoundsZoom(around) < sheet.getBoundsZoom(wholeSheet())) showWhole();
  else sheet.fitBounds(around, { animate: false, maxZoom: 2 });
  return true;
}

async function openInput() {
  const index = state.input;
  const message = byId("sheet-message");
  message.textContent = `Opening ${state.survey.inputs[index]}…`;
  tiles?.remove();
  update({ sheet: null });
  const layout = await get(`inputs/${index}`).catch((error) => error);
  if (index !== state.input || state.sheet) return;
  if (layout instanceof Error) {
    message.textContent = `This file cannot be shown.\n\n${layout.message}`;
    return;
  }
  message.textContent = "";
  update({ sheet: layout, isLoadingTiles: true });
  sheet.setMinZoom(ZOOMS.minZoom);
  if (!showSelected()) showStart();
  sheet.setMinZoom(Math.min(sheet.getBoundsZoom(wholeSheet()) - 1, 0));
  const options = { ...ZOOMS, bounds: wholeSheet(), maxNativeZoom: layout.finest_zoom };
  tiles = L.tileLayer(`tiles/${index}/{z}/{x}/{y}`, options);
  tiles.once("load", () => update({ isLoadingTiles: false }));
  tiles.once("tileerror", explainMissingTile).addTo(sheet);
}

async function explainMissingTile({ tile }) {
  const response = await fetch(tile.src).catch(() => null);
  if (response && !response.ok) toast(await response.text(), "error");
}

function showNotes() {
  const notes = state.sheet?.notes ?? [];
  const [summary, list] = byId("file-notes").children;
  Object.assign(byId("file-notes"), { hidden: !notes.length, open: false });
  summary.textContent = `${counted(notes.length, "note")} on this file`;
  list.replaceChildren(...notes.map((note) => paragraph("", note)));
  byId("simulated").hidden = byId("own-survey").hidden = !state.sheet?.is_simulated;
  byId("cursor").textContent = "";
  showScale();
}

function showScale() {
  byId("scale").hidden = !state.sheet;
  if (!state.sheet) return;
  const perPixel = (state.sheet.metres_per_unit ?? 1) / 2 ** sheet.getZoom();
  const longest = LONGEST_SCALE_BAR * perPixel;
  const power = 10 ** Math.floor(Math.log10(longest));
  const length = power * [5, 2, 1].find((step) => step * power <= longest);
  const unit = state.sheet.metres_per_unit ? "m" : "px";
  byId("scale").style.width = `${length / perPixel}px`;
  byId("scale").firstChild.textContent = `${Number(length.toPrecision(1))} ${unit}`;
}

function applyLook() {
  const [brightness, contrast] = ["brightness", "contrast"].map((id) => 2 ** byId(id).value);
  const filter = `brightness(${brightness}) contrast(${contrast}) ${PALETTES[byId("palette").value]}`;
  document.documentElement.style.setProperty("--look", filter);
}

const askForPoint = newestOnly();

sheet.on("zoomend", showScale);
sheet.on("zoomend", () => {
  const enlargement = 2 ** Math.max(sheet.getZoom() - (state.sheet?.finest_zoom ?? 0), 0);
  byId("sheet").style.setProperty("--overlap", `${1 / enlargement}px`);
});
sheet.on("mouseout", () => askForPoint(async () => update({ cursor: null })));
sheet.on("mousemove", ({ latlng }) =>
  askForPoint(async () => {
    if (!state.sheet || !wholeSheet().contains(latlng)) return update({ cursor: null });
    const [x, y] = toPixels(latlng);
    const point = await get(`inputs/${state.input}/point`, { x, y });
    byId("cursor").textContent = byId("cursor").title = point.text;
    update({ cursor: point.position });
  }),
);

for (const control of ["brightness", "contrast", "palette"].map(byId)) {
  control.value = localStorage.getItem(control.id) ?? control.value;
  control.oninput = () => {
    localStorage.setItem(control.id, control.value);
    applyLook();
  };
  control.onchange = () => control.matches("select") && control.blur(); // so that keys work again
}
applyLook();

watch(() => state.input, openInput);
watch(() => state.visits, showSelected);
watch(() => Boolean(state.sheet), showNotes);
