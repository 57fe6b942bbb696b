// Follows the log of a function or a run.

import { pause, request } from "./api.js";
import { h, section } from "./dom.js";
import { clock } from "./format.js";

const MOST_LINES = 500;
const MOST_CHARACTERS = 200_000;
/** Milliseconds between two drawings, so that a flood costs no more than a trickle. */
const REST = 200;

/** How many of the oldest `texts` have no room. The newest always has. */
function surplus(texts) {
  let room = MOST_CHARACTERS;
  const last = texts.findLastIndex((text) => (room -= text.length) < 0);
  return Math.max(Math.min(last + 1, texts.length - 1), texts.length - MOST_LINES, 0);
}

export function logPanel(name, signal, query = {}) {
  const log = h("pre", { class: "log", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log lines" });
  let waiting = [];
  let isResting = false;

  async function draw() {
    if (isResting || waiting.length === 0) return;
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
    const row = ({ timestamp, instance, text }) => h("div", {}, h("time", { title: instance }, clock(timestamp)), " ", text);
    log.append(...waiting.splice(0).map((line) => row(JSON.parse(line))));
    const rows = [...log.children];
    for (const old of rows.slice(0, surplus(rows.map((row) => row.textContent)))) old.remove();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    isResting = true;
    await pause(REST);
    isResting = false;
    draw();
  }

  async function follow(signal) {
    const response = await request("GET", `system/logs?${new URLSearchParams({ name, tail: 200, follow: true, ...query })}`, { signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    log.replaceChildren();
    waiting = [];
    let rest = "";
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      waiting = waiting.concat((rest + part.value).split("\n"));
      rest = waiting.pop();
      waiting.splice(0, surplus(waiting));
      draw();
    }
  }

  // A browser opens six connections to a host, so six hidden tabs that kept theirs would block the dashboard.
  async function keepFollowing() {
    let shown;
    document.addEventListener("visibilitychange", () => shown.abort(), { signal });
    while (!signal.aborted) {
      shown = new AbortController();
      // The rest of the page says so if the function or the platform is gone.
      if (!document.hidden) await follow(AbortSignal.any([signal, shown.signal])).catch(() => {});
      await pause();
    }
  }
  keepFollowing();
  return section("Logs", log);
}
