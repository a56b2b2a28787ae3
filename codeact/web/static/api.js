// Calls the server's API. The token goes in a header and not in a cookie, so another site cannot make the browser send it.
import { language, t } from "./language.js";

const RETRY_MS = 1000;
// The server sends something at least every 15 seconds.
const SILENCE_MS = 40000;

async function send(path, options = {}) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("token") ?? "")}`, ...options.headers };
  headers["X-Codeact-Language"] = language;
  const response = await fetch(`api/${path}`, { ...options, headers }).catch(() => {
    throw new Error(t("The server cannot be reached. Try again in a moment."));
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signed-out"));
  const body = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
  throw Object.assign(new Error(body.error), { status: response.status });
}

export const get = async (path) => (await send(path)).json();
export const remove = (path) => send(path, { method: "DELETE" });
export const put = (path, file) => send(path, { method: "PUT", body: file });

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const response = await send(path, { method: "POST", headers, body: JSON.stringify(body) });
  return response.status === 204 ? null : response.json();
}

export const download = async (path, name) => save(await (await send(path)).blob(), name);

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** Calls `on[event]` for each event until `signal` aborts. After a lost connection, it resumes from the last item. */
export async function follow(path, signal, on) {
  let last = "0";
  while (!signal.aborted) {
    // A browser allows only a few connections to each host, so a hidden tab closes its connection.
    if (document.hidden) await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true, capture: true }));
    const cut = new AbortController();
    const end = () => cut.abort();
    const either = AbortSignal.any([signal, cut.signal]);
    let timer = setTimeout(end, SILENCE_MS);
    document.addEventListener("visibilitychange", end, { signal: either });
    try {
      const response = await send(path, { signal: either, headers: { "Last-Event-ID": last } });
      on.live({ reset: true, items: [] });
      for await (const { event, id, data } of messages(response)) {
        clearTimeout(timer);
        timer = setTimeout(end, SILENCE_MS);
        if (signal.aborted) break;
        last = id ?? last;
        if (event) on[event](JSON.parse(data));
      }
    } catch (error) {
      if (error.status < 500 && !signal.aborted) return on.refused(error);
    } finally {
      clearTimeout(timer);
      end();
    }
    await new Promise((wake) => setTimeout(wake, RETRY_MS));
  }
}

async function* messages(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, message] = ["", {}];
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      const colon = line.indexOf(": ");
      if (line) message[line.slice(0, colon)] = line.slice(colon + 2);
      else {
        yield message;
        message = {};
      }
    }
  }
}
