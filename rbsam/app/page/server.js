// Talks to the server. Edits go one after another, and each is followed by the new state.
import { toast } from "./dom.js";
import { mergeContacts, state, update } from "./state.js";

const POLL_MILLISECONDS = 500;
const STOPPED =
  "The app has stopped. All that you did before is saved. Start rbsam app again, and this page goes on.";

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(STOPPED);
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", "X-Rbsam-Session": state.survey.session };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

/** A function that runs jobs one after another. */
function queue() {
  let last = Promise.resolve();
  return (job) => (last = last.then(job, job));
}

const inSyncOrder = queue();
const inEditOrder = queue();
const inModelOrder = queue();

/** Fetch what has changed, whether in this tab, in another, or in a background task. */
export const sync = () =>
  inSyncOrder(async () => {
    do {
      const server = await get("state", { since: state.revision }).catch((error) => error);
      if (server instanceof Error) return update({ outage: server.message });
      if (server.session !== state.survey.session) return location.reload();
      mergeContacts(server.contacts);
      update({ server, revision: server.revision, outage: "" });
      // Until the picture is there, a large project comes one part at each poll.
    } while (state.server.has_more && state.sheet && !state.isLoadingTiles);
  });

export async function keepInStep() {
  await sync();
  setTimeout(keepInStep, POLL_MILLISECONDS);
}

/**
 * Send an edit. Resolves to the server's answer once the page shows it, or to null if it failed.
 * `body` may be a function, which is called when the edit's turn has come.
 */
export function edit(path, body, { needsModel = false } = {}) {
  const outlining = Number(needsModel);
  update({ unsaved: state.unsaved + 1, outlining: state.outlining + outlining });
  // While the model loads, edits that can do without it must not wait behind those that cannot.
  const inOrder = needsModel && state.server.model.state === "loading" ? inModelOrder : inEditOrder;
  return inOrder(async () => {
    const answer = await post(path, typeof body === "function" ? body() : body).catch((error) => {
      toast(error.message, "error");
      return null;
    });
    await sync();
    const failures = state.failures + Number(!answer);
    update({ unsaved: state.unsaved - 1, outlining: state.outlining - outlining, failures });
    return answer;
  });
}

/** A function that runs only the newest of the jobs that it is given while one is under way. */
export function newestOnly() {
  let waiting = null;
  let isBusy = false;
  return async (job) => {
    waiting = job;
    while (waiting && !isBusy) {
      const next = waiting;
      [waiting, isBusy] = [null, true];
      await next().catch(() => {}); // a failure here shows in the next sync
      isBusy = false;
    }
  };
}

addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
