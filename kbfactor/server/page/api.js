// Calls to the service, and the sign-in screen that a call waits for if its token is refused.

export function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)).toString();
}

// Gives the reply's `result`, its `notes` (each with a `kind` and a `text`), and the `total` rows of a paged list.
// With a `body`, it is a POST. A file comes as a blob, with its `name`.
export async function call(route, values = {}, { body, signal } = {}) {
  const posting = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const unreachable = (error) => {
    throw signal?.aborted ? error : new Error("The server does not answer. Start kbfactor serve again, and then try again.");
  };
  const reply = await fetch(`api/${route}?${query(values)}`, { ...posting, signal }).catch(unreachable);
  if (reply.status === 401) {
    await signIn();
    return call(route, values, { body, signal });
  }
  const content = await reply.blob().catch(unreachable);
  const result = content.type === "application/json" ? JSON.parse(await content.text()) : content;
  if (!reply.ok) {
    const error = new Error(result.detail ?? `The server failed with status ${reply.status}. Its terminal says why.`);
    throw Object.assign(error, { status: reply.status, nearest: result.nearest });
  }
  const listed = (header) => JSON.parse(reply.headers.get(header) ?? "[]");
  const kinds = listed("kbfactor-note-kinds");
  const name = reply.headers.get("content-disposition")?.match(/(?:"|'')([^"]+)"?$/)[1];
  return {
    result,
    notes: listed("kbfactor-notes").map((text, index) => ({ kind: kinds[index], text })),
    total: Number(reply.headers.get("kbfactor-total")),
    name: name && decodeURIComponent(name),
  };
}

const dialog = document.querySelector("#sign-in");
const complaint = dialog.querySelector("[role=alert]");
let signingIn = null;

// Resolves once the server has taken a token. The screen beneath stays as it is, with any unsaved verdict.
function signIn() {
  if (!signingIn) {
    signingIn = Promise.withResolvers();
    complaint.textContent = location.search.includes("token=") ? "The token in this address is wrong, or from an earlier start." : "";
    dialog.showModal();
  }
  return signingIn.promise;
}

dialog.onclose = () => signingIn && dialog.showModal();
dialog.onsubmit = async (event) => {
  event.preventDefault();
  const given = event.target.token.value.trim();
  const token = given.match(/token=([\w.~-]+)/)?.[1] ?? given;
  const reply = await fetch(`./?${query({ token })}`).catch(() => null);
  if (!reply?.ok) {
    complaint.textContent = reply ? "That is not this server's token." : "The server does not answer.";
    return;
  }
  history.replaceState(history.state, "", `./${location.hash}`);
  signingIn?.resolve();
  signingIn = null;
  event.target.reset();
  dialog.close();
};
