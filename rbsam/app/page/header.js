// The bar at the top, and the notices below it.
import { byId, commandButton, element, span } from "./dom.js";
import { state, watch } from "./state.js";

const MODEL = { loading: "Model loading", ready: "Model ready", failed: "No model" };
const SEARCH_BUTTON = { running: "Stop", stopped: "Resume search" };
const dismissed = new Set();

function showSearch() {
  const { state: phase, message, share } = state.server.tasks.search;
  const isRunning = phase === "running";
  byId("search").textContent = SEARCH_BUTTON[phase] ?? "Find wrecks";
  byId("search").classList.toggle("primary", !isRunning && phase !== "done");
  byId("search-progress").hidden = !isRunning;
  if (share) byId("search-progress").value = share;
  else byId("search-progress").removeAttribute("value"); // a bar without a value sweeps
  const texts = {
    stopped: `Stopped at ${Math.round(100 * (share ?? 0))}%`,
    failed: "The search failed.",
  };
  byId("search-status").textContent = byId("search-status").title = texts[phase] ?? message;
}

function showStatus() {
  const { model, undo, redo } = state.server;
  Object.assign(byId("model"), {
    textContent: MODEL[model.state],
    className: `pill ${model.state}`,
  });
  const [text, style] = state.unsaved ? ["Saving", "saving"] : ["Saved", ""];
  Object.assign(byId("saved"), { textContent: text, className: `pill ${style}` });
  Object.assign(byId("undo"), { disabled: !undo, title: undo ? `Undo: ${undo}` : "" });
  Object.assign(byId("redo"), { disabled: !redo, title: redo ? `Redo: ${redo}` : "" });
  Object.assign(byId("outage"), { textContent: state.outage, hidden: !state.outage });
  for (const part of document.querySelectorAll("header, main")) part.inert = Boolean(state.outage);
}

function notices() {
  const { search } = state.server.tasks;
  const failed = search.state === "failed" ? [`The search failed. ${search.message}`] : [];
  const skipped = (search.failures ?? []).map((failure) => `Not searched: ${failure}`);
  return [...state.survey.notices, ...failed, ...skipped];
}

function showNotices() {
  const line = (text, button) => element("div", { className: "row" }, span("", text), button);
  const lines = notices()
    .filter((text) => !dismissed.has(text))
    .map((text) =>
      line(
        text,
        element("button", { onclick: () => dismissed.add(text) && showNotices() }, "Dismiss"),
      ),
    );
  const { model } = state.server;
  if (model.state === "failed") {
    const text = `The model did not load. ${model.message} Without it you can still look, review and draw (D).`;
    lines.unshift(line(text, commandButton("loadModel", "Try again")));
  }
  byId("notices").replaceChildren(...lines);
}

function showSurvey() {
  const { title, project } = state.survey;
  document.title = `${title} · rbsam`;
  byId("title").textContent = byId("title").title = title;
  byId("project").textContent = project;
  byId("saved").title = `Every change is saved at once in ${project}`;
}

watch(() => state.survey.session, showSurvey);
watch(() => state.server.tasks.search, showSearch);
watch(
  () => [state.server.model, state.server.undo, state.server.redo, state.unsaved, state.outage],
  showStatus,
);
watch(() => [notices(), state.server.model], showNotices);
