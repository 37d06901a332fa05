// Calls to the service. Whatever goes wrong becomes an error whose message a visitor can read.

export class KeyError extends Error {}

// A header holds only bytes, so a key with curly quotes would otherwise never be sent.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// Returns a function that GETs a path, or POSTs a body to it. `signal` ends every call.
export function caller(key, signal) {
  const headers = { "content-type": "application/json" };
  if (key) headers.authorization = `Bearer ${asBytes(key)}`;

  return async (path, body) => {
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
    const response = await fetch(path, options).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (signal.aborted) throw new Error("The service did not answer in time. Try again.");
    if (!response) throw new Error("The service cannot be reached. See that it is running, and try again.");
    if (response.status === 401) {
      throw new KeyError(key ? "That API key was not accepted." : "This service needs its API key.");
    }
    if (response.ok && answer) return answer;
    if (answer?.code && answer.message) throw new Error(`The service said: ${answer.message}.`);
    throw new Error(`The service, or a proxy before it, failed with status ${response.status}. Try again.`);
  };
}
