// The panel on the selected sighting and its contact; without one, what to do next.
import { byId, commandButton, counted, element, paragraph, span } from "./dom.js";
import { edit } from "./server.js";
import {
  selectedContact,
  selectedSighting,
  state,
  statusOf,
  undecided,
  visit,
  watch,
} from "./state.js";

const MARKS = { undecided: "?", accepted: "✓", rejected: "✗", aside: "!" };
const USUAL_CLASSES = ["wreck", "aircraft", "debris", "fishing gear", "mooring", "unknown"];
const PROBLEMS = {
  missing: "is not among the files any more. This sighting is set aside until it is back.",
  changed: "has changed since this was outlined, so the outline may not fit. It is set aside.",
};

/** The steps that make sense now, each as a button and a sentence. The first is the main one. */
function nextSteps() {
  const waiting = undecided().length;
  const search = state.server.tasks.search.state;
  const hasAccepted = [...state.sightings.values()].some((each) => statusOf(each) === "accepted");
  const hasScores = [...state.sightings.values()].some(({ score }) => score !== null);
  return [
    waiting > 0 && {
      button: ["next", `Review ${counted(waiting, "sighting")}`, "N"],
      text: "The best find comes first. A accepts it, R rejects it, and N goes on.",
    },
    search === "running" && {
      text: "The search is running. Its finds will appear in the list, and you can work meanwhile.",
    },
    search === "done" &&
      !hasScores && { text: "The search found nothing new. It can miss a wreck, so look too." },
    !hasScores &&
      !["running", "done"].includes(search) && {
        button: ["search", "Find wrecks", ""],
        text: "The detector searches every file in the background. You then accept or reject each find.",
      },
    hasAccepted &&
      !waiting && {
        button: ["report", "Export report", ""],
        text: "The report and the GIS files hold what you have accepted.",
      },
    {
      button: ["outline", "Outline a wreck", "B"],
      text: "Drag a box around a wreck, or click on it. Its outline appears, with its length, width and height.",
    },
  ].filter(Boolean);
}

function showWelcome() {
  byId("welcome-title").textContent = state.contacts.size
    ? "No contact is selected"
    : "No contacts yet";
  const parts = nextSteps().flatMap(({ button, text }, place) => [
    ...(button ? [commandButton(...button, place ? "" : "primary")] : []),
    paragraph("soft", text),
  ]);
  byId("welcome-steps").replaceChildren(...parts);
}

function sightingButton(sighting) {
  const mark = span(`mark ${statusOf(sighting)}`, MARKS[statusOf(sighting)]);
  const properties = {
    ariaPressed: sighting.id === state.selected,
    title: sighting.image,
    onclick: () => visit(sighting),
  };
  return element("button", properties, mark, span("clipped", sighting.image.split("/").at(-1)));
}

function factsOf(sighting) {
  if (sighting.problem) {
    const keep =
      sighting.problem === "changed" && commandButton("keep", "Keep it on the changed file");
    return [
      paragraph("caution", `${sighting.image} ${PROBLEMS[sighting.problem]}`),
      paragraph("", keep),
    ];
  }
  const lines = sighting.facts ? [paragraph("soft", sighting.facts)] : [];
  if (!sighting.outline.length)
    lines.push(paragraph("caution", "Nothing was outlined here. Try an Include click."));
  for (const [name, meaning] of sighting.flags)
    lines.push(paragraph("caution", element("b", {}, `${name}. `), meaning));
  const ownWork = (text, button) => paragraph("row soft", span("spacer", text), button);
  if (sighting.is_drawn)
    lines.push(ownWork("You set the corners.", commandButton("again", "Outline again")));
  if (sighting.has_own_shadow)
    lines.push(ownWork("You set the shadow's end.", commandButton("resetShadow", "Reset")));
  return lines;
}

function showDetails() {
  const [sighting, contact] = [selectedSighting(), selectedContact()];
  byId("welcome").hidden = Boolean(sighting);
  byId("details").hidden = !sighting;
  if (!sighting) return showWelcome();
  byId("contact-title").textContent = `Contact ${contact.number}`;
  byId("contact-where").textContent = contact.where ?? "No position";
  byId("sightings").replaceChildren(...contact.sightings.map(sightingButton));
  const size = ([label, figure, unit]) =>
    element("div", {}, span("", label), element("b", {}, figure || "–"), ` ${unit}`);
  byId("sizes").replaceChildren(...sighting.sizes.map(size));
  byId("facts").replaceChildren(...factsOf(sighting));
  for (const [id, verdict, undone, done] of [
    ["accept", "accepted", "Accept ", "Accepted "],
    ["reject", "rejected", "Reject ", "Rejected "],
  ]) {
    byId(id).ariaPressed = sighting.verdict === verdict;
    byId(id).firstChild.textContent = sighting.verdict === verdict ? done : undone;
    byId(id).disabled = Boolean(sighting.problem);
  }
  byId("part").disabled = contact.sightings.length < 2;
  byId("join").disabled = state.contacts.size < 2;
}

/** Save a field at each key stroke. It follows other tabs whenever none of its own is on its way. */
function keepSaved(field) {
  const box = byId(field);
  let [shown, known, unsaved] = [null, "", 0]; // the contact, its text, and the edits under way

  function follow() {
    const contact = selectedContact();
    if (!contact || (unsaved && contact.number === shown)) return;
    [shown, known] = [contact.number, contact[field]];
    if (box.value !== known) box.value = known;
  }

  box.oninput = async () => {
    const body = { field, text: box.value, was: known };
    known = box.value;
    unsaved += 1;
    await edit(`contacts/${shown}/describe`, body);
    unsaved -= 1;
    follow();
  };
  watch(() => [state.selected, state.revision], follow);
}

function offerClasses() {
  const used = [...state.contacts.values()].map((contact) => contact.class).filter(Boolean);
  const classes = new Set([...USUAL_CLASSES, ...used]);
  byId("classes").replaceChildren(...[...classes].map((value) => element("option", { value })));
}

["name", "class", "notes"].forEach(keepSaved);
byId("class").onfocus = offerClasses;
watch(
  () => [state.selected, state.revision, state.failures, state.server.tasks.search.state],
  showDetails,
);
