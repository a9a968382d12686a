// Every command, with its key. An element with data-command="name" runs it too.
import {
  deleteSelected,
  editSelected,
  judge,
  openFile,
  startJoining,
  step,
  takeStep,
} from "./actions.js";
import { byId, element, keyCap, toast } from "./dom.js";
import { startExport } from "./exports.js";
import { swapViews } from "./map.js";
import { edit } from "./server.js";
import { sheet, showWhole } from "./sheet.js";
import { state, update } from "./state.js";
import { TOOLS, canEdit, clearSketches, finishDrawing } from "./tools.js";

const PAN = 0.3; // of the picture's size, for an arrow key

function chooseTool(name) {
  if (TOOLS[name].edits && !canEdit()) return toast("Select a sighting first.");
  update({ tool: name, hidesOutlines: false });
}

function escape() {
  if (state.isJoining) return update({ isJoining: false });
  if (clearSketches()) return;
  update(state.tool === "move" ? { selected: null } : { tool: "move" });
}

function pan(across, down) {
  const size = sheet.getSize();
  sheet.panBy([across * size.x, down * size.y], { animate: false });
}

const toggleSearch = () =>
  edit(`tasks/search/${state.server.tasks.search.state === "running" ? "stop" : "start"}`);
const toolCommands = Object.entries(TOOLS).map(([name, { key, label }]) => [
  name,
  { key, help: label, run: () => chooseTool(name) },
]);

// `help` lists a command in the help. Only one that `repeats` runs again while its key is held.
const COMMANDS = {
  accept: { key: "A", help: "Accept, and go on", run: () => judge("accepted") },
  reject: { key: "R", help: "Reject, and go on", run: () => judge("rejected") },
  next: { key: "N", help: "Next sighting", run: () => step(1) },
  previous: { key: "P", help: "Previous sighting", run: () => step(-1) },
  reopen: { key: "U", help: "Take a verdict back", run: () => judge("undecided") },
  delete: { key: "Delete", help: "Delete the sighting", run: deleteSelected },
  join: { key: "J", help: "Join another contact", run: startJoining },
  part: { key: "K", help: "Part the sighting", run: () => editSelected("part") },
  undo: { key: "Ctrl Z", help: "Undo", run: () => takeStep("undo") },
  redo: { key: "Ctrl Y", help: "Redo", run: () => takeStep("redo") },
  ...Object.fromEntries(toolCommands),
  fit: { key: "F", help: "Show the whole file", run: showWhole },
  hide: {
    key: "H",
    help: "Hide or show the outlines",
    run: () => update({ hidesOutlines: !state.hidesOutlines }),
  },
  swap: { key: "G", help: "Enlarge the map", run: swapViews },
  zoomIn: { key: "+", help: "Zoom in", repeats: true, run: () => sheet.zoomIn() },
  zoomOut: { key: "-", help: "Zoom out", repeats: true, run: () => sheet.zoomOut() },
  nextFile: { key: ">", help: "Next file", run: () => openFile(state.input + 1) },
  previousFile: { key: "<", help: "Previous file", run: () => openFile(state.input - 1) },
  pageDown: { key: "PageDown", help: "Go down the line", repeats: true, run: () => pan(0, 0.9) },
  pageUp: { key: "PageUp", help: "Go up the line", repeats: true, run: () => pan(0, -0.9) },
  down: { key: "ArrowDown", repeats: true, run: () => pan(0, PAN) },
  up: { key: "ArrowUp", repeats: true, run: () => pan(0, -PAN) },
  left: { key: "ArrowLeft", repeats: true, run: () => pan(-PAN, 0) },
  right: { key: "ArrowRight", repeats: true, run: () => pan(PAN, 0) },
  finish: { key: "Enter", run: finishDrawing },
  escape: { key: "Escape", help: "Cancel, or deselect", run: escape },
  help: { key: "?", help: "This help", run: () => byId("help").showModal() },
  again: { run: () => editSelected("again", { needsModel: true }) },
  resetShadow: { run: () => editSelected("shadow") },
  keep: { run: () => editSelected("keep") },
  search: { run: toggleSearch },
  loadModel: { run: () => edit("model/load") },
  report: { run: () => startExport("report") },
  labels: { run: () => startExport("labels") },
};
const SAME_AS = { "=": "+", ",": "<", ".": ">", Backspace: "Delete" };

function keyOf(event) {
  const key = event.key.length === 1 ? event.key.toUpperCase() : event.key;
  if (!event.ctrlKey && !event.metaKey) return SAME_AS[key] ?? key;
  return key === "Z" && event.shiftKey ? "Ctrl Y" : `Ctrl ${key}`;
}

addEventListener("keydown", (event) => {
  if (!state.server || state.outage || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type]), textarea, select")) {
    const leaves =
      event.key === "Escape" || (event.key === "Enter" && event.target.matches("input"));
    if (leaves && !event.isComposing) event.target.blur();
    return;
  }
  const isForControl =
    event.target.matches("button, summary, a, input") && /^(Enter| |Arrow.*)$/.test(event.key);
  if (isForControl || event.altKey) return;
  if (event.key === " ") byId("sheet").classList.add("is-panning");
  const command = Object.values(COMMANDS).find(({ key }) => key === keyOf(event));
  if (!command) return;
  event.preventDefault();
  if (command.repeats || !event.repeat) command.run();
});
for (const kind of ["keyup", "blur"]) {
  addEventListener(kind, () => byId("sheet").classList.remove("is-panning"));
}

addEventListener("click", (event) => {
  const button = event.target.closest("button, summary");
  if (event.detail) button?.blur(); // after a click of the mouse, Space and Enter are the picture's
  if (state.server) COMMANDS[button?.dataset.command]?.run();
});

for (const { key, help } of Object.values(COMMANDS)) {
  if (help) byId("keys").append(element("dt", {}, keyCap(key)), element("dd", {}, help));
}
