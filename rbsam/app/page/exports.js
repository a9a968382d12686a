// The dialog that follows an export from its start to its files.
import { byId, element, paragraph } from "./dom.js";
import { edit } from "./server.js";
import { state, watch } from "./state.js";

const KINDS = {
  report: {
    title: "Report and GIS files",
    contents:
      "The folder holds the report, the contacts as CSV, and the outlines as GeoJSON, GeoPackage and KML.",
  },
  labels: {
    title: "Labels",
    contents:
      "rbsam evaluate, train_lora and train_detector read this folder. Its README.txt gives the commands.",
  },
};
let shown = null; // the kind whose export has been started from this dialog

export async function startExport(kind) {
  shown = null;
  byId("export-title").textContent = KINDS[kind].title;
  showExport();
  byId("export").showModal();
  if (!(await edit(`tasks/${kind}/start`))) return byId("export").close();
  shown = kind;
  showExport();
}

function showExport() {
  const task = state.server.tasks[shown] ?? { state: "running" };
  let parts = [element("div", { className: "row" }, element("progress"), "Writing the files…")];
  if (task.state === "failed") parts = [paragraph("caution", task.message)];
  if (task.state === "done") {
    const link = (className, href, label, more) =>
      element("a", { className, href, ...more }, label);
    const open =
      shown === "report" &&
      link("button primary", "exports/report.html", "Open the report", { target: "_blank" });
    parts = [
      paragraph("", task.message),
      paragraph("soft", KINDS[shown].contents),
      element("code", {}, task.folder),
      paragraph(
        "row",
        open,
        link("button", `exports/${shown}.zip`, "Download as zip", { download: "" }),
      ),
    ];
  }
  byId("export-body").replaceChildren(...parts);
}

watch(() => [state.server.tasks.report, state.server.tasks.labels], showExport);
