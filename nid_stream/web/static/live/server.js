// Ask the server. A fault has a message for the reader, and may put a condition in the pill.

const TIMEOUT_MILLISECONDS = 60_000;

const fault = (message, condition, status) => Object.assign(new Error(message), { condition, status });

async function faultOf(reply) {
  const { status } = reply;
  const { detail } = await reply.json().catch(() => ({}));
  if (status === 401) return fault("The server no longer accepts your token.", "Signed out", status);
  if (status === 413) return fault("This text is too long.", null, status);
  // A reply without our explanation is a proxy's, which cannot reach the server either.
  if (!detail) return fault(`The server does not answer (error ${status}). Trying again.`, "Offline", status);
  const sentence = detail.replace(/^query(\.\w+)?: /, "").replace(/^the /, "The ");
  return fault(`${sentence}.`, detail.includes("damaged") ? "Damaged" : "Unreadable", status);
}

async function ask(path, body) {
  const sent = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // The page's own address may hold the token, and fetch refuses an address that does.
  const address = new URL(`api/${path}`, location.origin + location.pathname);
  const unreachable = () => {
    throw fault("The server does not answer. Trying again.", "Offline");
  };
  const reply = await fetch(address, { ...sent, signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) }).catch(unreachable);
  if (!reply.ok) throw await faultOf(reply);
  return reply.json().catch(unreachable);
}

async function askForView(address) {
  try {
    return await ask(`dashboard?${queryString(address)}`);
  } catch (error) {
    if (error.status === 422) return { refused: error.message };
    throw error;
  }
}
