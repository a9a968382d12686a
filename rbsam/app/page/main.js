// Starts the page. Each module below draws its own part whenever the state changes.
import "./commands.js";
import "./details.js";
import "./header.js";
import "./lists.js";
import "./outlines.js";
import "./scrollbar.js";
import { get, keepInStep } from "./server.js";
import { state, watch } from "./state.js";

state.survey = await get("survey");

// A reload comes back to the same file and sighting.
const place = JSON.parse(sessionStorage.getItem(state.survey.project)) ?? {};
state.input = Math.max(state.survey.inputs.indexOf(place.file), 0);
state.selected = place.selected ?? null;
const currentPlace = () => ({ file: state.survey.inputs[state.input], selected: state.selected });
watch(currentPlace, () =>
  sessionStorage.setItem(state.survey.project, JSON.stringify(currentPlace())),
);

keepInStep();
