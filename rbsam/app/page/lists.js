// The list of files, and the list of contacts.
import { chooseContact, openFile } from "./actions.js";
import { byId, counted, drawnOnce, element, span } from "./dom.js";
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

const small = (text, properties = {}) => element("small", properties, text);

/** A function that fills a list with a row for each item, and leaves unchanged rows in place. */
function listOf(id, drawRow) {
  const rowsFor = drawnOnce((item) => item, drawRow);
  return (items) => {
    const rows = rowsFor(items);
    let next = byId(id).firstChild;
    for (const row of rows) {
      if (row === next) next = next.nextSibling;
      else byId(id).insertBefore(row, next);
    }
  };
}

const fillFiles = listOf("files", ({ name, index, isCurrent, count, error }) =>
  element(
    "button",
    { ariaCurrent: isCurrent, title: error ?? name, onclick: () => openFile(index) },
    span("clipped spacer", name),
    error
      ? small("unreadable", { className: "failed" })
      : count && small(counted(count, "sighting")),
  ),
);

function showFiles() {
  const counts = new Map();
  for (const { input } of state.sightings.values()) counts.set(input, (counts.get(input) ?? 0) + 1);
  fillFiles(
    state.survey.inputs.map((name, index) => ({
      name,
      index,
      isCurrent: index === state.input,
      count: counts.get(index),
      error: state.chart?.inputs[index]?.error,
    })),
  );
  byId("file-count").textContent = state.survey.inputs.length;
}

const fillContacts = listOf("contacts", ({ number, isCurrent, status, title, facts, score }) =>
  element(
    "button",
    {
      ariaCurrent: isCurrent,
      title: STATUSES[status],
      onclick: () => chooseContact(state.contacts.get(number)),
    },
    span(`badge ${status}`, String(number)),
    span(
      "lines",
      span("clipped", title || STATUSES[status]),
      small(facts, { className: "clipped" }),
    ),
    score !== null && small(score.toFixed(2), { title: "The detector's score" }),
  ),
);

function contactRow(contact) {
  const count = contact.sightings.length;
  return {
    number: contact.number,
    isCurrent: contact === selectedContact(),
    status: contactStatus(contact),
    title: contact.name || contact.class,
    facts: [contact.size, count > 1 && `seen ${count}×`].filter(Boolean).join(" · "),
    score: bestScore(contact),
  };
}

function showContacts() {
  fillContacts(contactsInOrder().map(contactRow));
  byId("contacts").dataset.empty = state.contacts.size
    ? "No contact passes this filter."
    : "None yet.";
  const waiting = undecided().length;
  byId("contact-count").textContent = waiting
    ? `${counted(waiting, "sighting")} to review`
    : state.contacts.size || "";
  byId("filters").hidden = !state.contacts.size;
}

function showFilters() {
  const button = ([filter, label]) =>
    element(
      "button",
      { ariaPressed: filter === state.filter, onclick: () => update({ filter }) },
      label,
    );
  byId("filters").replaceChildren(...Object.entries(FILTERS).map(button));
}

function scrollToCurrent() {
  for (const current of document.querySelectorAll('.list > [aria-current="true"]')) {
    current.scrollIntoView({ block: "nearest" });
  }
}

watch(() => [state.input, state.revision, state.chart?.inputs.length], showFiles);
watch(() => state.filter, showFilters);
watch(() => [state.selected, state.revision, state.filter, state.failures], showContacts);
watch(() => [state.selected, state.input, state.visits], scrollToCurrent);
