// The steps of a review, which buttons, keys, lists and the map all share.
import { toast } from "./dom.js";
import { edit } from "./server.js";
import {
  selectedSighting,
  sightingsInOrder,
  state,
  statusOf,
  undecided,
  update,
  visit,
} from "./state.js";

/** Show the file with this index, if there is one. */
export function openFile(input) {
  if (input in state.survey.inputs)
    update({ input, selected: state.isJoining ? state.selected : null });
}

/** A click on a sighting in the picture selects it where it is. */
export function chooseSighting(sighting) {
  if (state.isJoining) return join(sighting.contact);
  update({ selected: sighting.id });
}

/** A click on a contact in the list or on the map goes to the sighting that most needs a look. */
export function chooseContact(contact) {
  if (state.isJoining) return join(contact.number);
  const first = (status) => contact.sightings.find((each) => statusOf(each) === status);
  visit(first("undecided") ?? first("accepted") ?? contact.sightings[0]);
}

async function join(other) {
  const contact = selectedSighting()?.contact;
  update({ isJoining: false });
  if (!contact || contact === other) return;
  if (await edit(`contacts/${contact}/join`, { other }))
    toast(`Contact ${other} is now part of contact ${contact}.`);
}

/** Go so many sightings on, or back, in the order of the list. */
export function step(direction) {
  const sightings = sightingsInOrder();
  if (!sightings.length) return;
  const place = sightings.findIndex((each) => each.id === state.selected);
  const first = undecided().find((each) => sightings.includes(each)) ?? sightings[0];
  visit(place < 0 ? first : sightings.at((place + direction) % sightings.length));
}

/** Give the verdict. If the sighting was under review, go on to the next one that is. */
export function judge(verdict) {
  const sighting = selectedSighting();
  if (!sighting || sighting.problem) return;
  const waiting = undecided();
  const place = waiting.indexOf(sighting);
  const earlier = sighting.verdict;
  sighting.verdict = verdict; // a quick second key must not come back to it
  edit(`sightings/${sighting.id}/verdict`, { verdict }).then((answer) => {
    if (!answer) sighting.verdict = earlier;
  });
  if (place < 0) return;
  if (waiting.length > 1) visit(waiting[(place + 1) % waiting.length]);
  else if (state.server.tasks.search.state === "running") toast("That was the last find so far.");
  else toast("Every sighting is reviewed. Export report hands them over.");
}

/** Send an edit that needs nothing but the selected sighting. */
export function editSelected(route, options) {
  const sighting = selectedSighting();
  if (sighting)
    return edit(`sightings/${sighting.id}/${route}`, { stamp: sighting.stamp }, options);
}

export async function deleteSelected() {
  if (await editSelected("delete")) toast("The sighting is deleted. Ctrl Z brings it back.");
}

export function startJoining() {
  if (selectedSighting() && state.contacts.size > 1) update({ isJoining: true });
}

export async function takeStep(direction) {
  const answer = await edit(`history/${direction}`);
  if (!answer) return;
  toast(`${direction === "undo" ? "Undone" : "Redone"}: ${answer.label}.`);
  const changed = state.sightings.get(answer.id);
  if (changed && changed !== selectedSighting()) visit(changed);
}
