// All that the page knows. Each part of the page watches the values that it shows.

export const state = {
  survey: null, // what /api/survey says
  server: null, // what /api/state last said
  chart: null, // what /api/chart last said
  contacts: new Map(), // by number
  sightings: new Map(), // by id
  revision: 0, // of the project, as far as the two maps above follow it
  input: null, // the index of the file that is shown
  sheet: null, // its layout, once it has been opened
  selected: null, // a sighting's id
  visits: 0, // grows whenever the views should go to the selected sighting
  tool: "move",
  filter: "all",
  cursor: null, // the longitude and latitude under the mouse
  isJoining: false,
  isLoadingTiles: false,
  outage: "", // why the server gives no state
  hidesOutlines: false,
  unsaved: 0, // edits on their way to the server
  outlining: 0, // those of them that wait for the model
  failures: 0, // grows with each edit that was refused, so that its traces are drawn away
};

const watchers = [];

/** Call `render` whenever the JSON of what `pick` returns has changed. */
export function watch(pick, render) {
  watchers.push({ pick, render });
}

export function update(changes = {}) {
  Object.assign(state, changes);
  if (!state.server) return;
  for (const watcher of watchers) {
    const key = JSON.stringify(watcher.pick());
    if (key !== watcher.key) {
      watcher.key = key;
      watcher.render();
    }
  }
}

/** Take in the contacts that the server says have changed. */
export function mergeContacts(contacts) {
  for (const { number } of contacts) {
    for (const { id } of state.contacts.get(number)?.sightings ?? []) {
      if (state.sightings.get(id)?.contact === number) state.sightings.delete(id);
    }
    state.contacts.delete(number);
  }
  for (const contact of contacts.filter((each) => each.sightings.length)) {
    contact.sightings.sort((one, other) => (other.score ?? -1) - (one.score ?? -1));
    state.contacts.set(contact.number, contact);
    for (const sighting of contact.sightings) state.sightings.set(sighting.id, sighting);
  }
}

export const selectedSighting = () => state.sightings.get(state.selected);
export const selectedContact = () => state.contacts.get(selectedSighting()?.contact);
export const statusOf = (sighting) => (sighting.problem ? "aside" : sighting.verdict);
export const bestScore = (contact) => contact.sightings[0].score;

/** A contact is under review while any sighting is, and accepted if any sighting is. */
export function contactStatus(contact) {
  const statuses = contact.sightings.map(statusOf);
  return ["undecided", "accepted", "rejected", "aside"].find((each) => statuses.includes(each));
}

/** The contacts that pass a filter: the detector's best first, and then those without a score. */
export function contactsInOrder(filter = state.filter) {
  const passes = (contact) => filter === "all" || contactStatus(contact) === filter;
  const byScore = (one, other) => (bestScore(other) ?? -1) - (bestScore(one) ?? -1);
  const contacts = [...state.contacts.values()].filter(passes);
  return contacts.sort((one, other) => byScore(one, other) || one.number - other.number);
}

export const sightingsInOrder = (filter) =>
  contactsInOrder(filter).flatMap((each) => each.sightings);
export const undecided = () =>
  sightingsInOrder("all").filter((each) => statusOf(each) === "undecided");

/** Select a sighting, and have the picture, the map and the list go to it. */
export function visit(sighting) {
  const input = sighting.input ?? state.input;
  update({ selected: sighting.id, input, visits: state.visits + 1, isJoining: false });
}
