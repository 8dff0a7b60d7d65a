// The token arrives in the address's fragment, which browsers send to nobody.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  setToken(given);
  history.replaceState(null, "", location.pathname);
}

export function setToken(token) {
  localStorage.setItem("photic-token", token.trim());
}

export class NeedsToken extends Error {}

async function call(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("photic-token") ?? "")}` };
  const response = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(20000) });
  if (response.status === 401) throw new NeedsToken();
  return response.json();
}

export const fetchState = (afterVersion, isDay) => call(`api/state?after=${afterVersion}${isDay ? "&day" : ""}`);

export async function ask(request) {
  const reply = await call("api/request", { method: "POST", body: JSON.stringify(request) });
  if (!reply.ok) throw new Error(reply.error);
  return reply.value;
}
