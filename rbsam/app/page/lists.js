// The list of files, and the list of contacts.
import { chooseContact } from "./actions.js";
import { byId, counted, element, paragraph, span } from "./dom.js";
import {
  bestScore,
  contactStatus,
  contactsInOrder,
  selectedContact,
  state,
  undecided,
  update,
  watch,
} from "./state.js";

const FILTERS = { all: "All", undecided: "To review", accepted: "Accepted", rejected: "Rejected" };
const STATUSES = { ...FILTERS, aside: "Set aside" };

function row(isCurrent, onclick, title, ...children) {
  return element("button", { ariaCurrent: isCurrent, onclick, title }, ...children);
}

function showFiles() {
  const counts = new Map();
  for (const { input } of state.sightings.values()) counts.set(input, (counts.get(input) ?? 0) + 1);
  const rows = state.survey.inputs.map((name, index) => {
    const error = state.chart?.inputs[index]?.error;
    const count = counts.has(index) ? counted(counts.get(index), "sighting") : "";
    const note = element(
      "small",
      { className: error ? "failed" : "" },
      error ? "unreadable" : count,
    );
    const open = () => update({ input: index, selected: state.isJoining ? state.selected : null });
    return row(index === state.input, open, error ?? name, span("clipped spacer", name), note);
  });
  byId("files").replaceChildren(...rows);
  byId("file-count").textContent = rows.length;
}

function contactRow(contact) {
  const status = contactStatus(contact);
  const score = bestScore(contact);
  const count = contact.sightings.length;
  const lines = span(
    "lines",
    span("clipped", contact.name || contact.class || STATUSES[status]),
    element(
      "small",
      { className: "clipped" },
      [contact.size, count > 1 && `seen ${count}×`].filter(Boolean).join(" · "),
    ),
  );
  const badge = span(`badge ${status}`, String(contact.number));
  const scoreNote =
    score !== null && element("small", { title: "The detector's score" }, score.toFixed(2));
  return row(
    contact === selectedContact(),
    () => chooseContact(contact),
    STATUSES[status],
    badge,
    lines,
    scoreNote,
  );
}

function showContacts() {
  const rows = contactsInOrder().map(contactRow);
  const nothing = state.contacts.size ? "No contact passes this filter." : "None yet.";
  byId("contacts").replaceChildren(...(rows.length ? rows : [paragraph("", nothing)]));
  const waiting = undecided().length;
  byId("contact-count").textContent = waiting
    ? `${counted(waiting, "sighting")} to review`
    : state.contacts.size || "";
  const filterButton = ([filter, label]) =>
    element(
      "button",
      { ariaPressed: filter === state.filter, onclick: () => update({ filter }) },
      label,
    );
  byId("filters").replaceChildren(...Object.entries(FILTERS).map(filterButton));
  byId("filters").hidden = !state.contacts.size;
}

function scrollToCurrent() {
  for (const current of document.querySelectorAll('.list > [aria-current="true"]')) {
    current.scrollIntoView({ block: "nearest" });
  }
}

watch(() => [state.input, state.revision, state.chart?.inputs.length], showFiles);
watch(() => [state.selected, state.revision, state.filter, state.failures], showContacts);
watch(() => [state.selected, state.input, state.visits], scrollToCurrent);
