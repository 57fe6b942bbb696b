// Follows a function's log.

import { pause, request } from "./api.js";
import { h, section } from "./dom.js";
import { clock } from "./format.js";

const MOST_LINES = 500;

export function logPanel(name, signal) {
  const log = h("pre", { class: "log", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Log lines" });

  function append(lines) {
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
    const row = ({ timestamp, instance, text }) => h("div", {}, h("time", { title: instance }, clock(timestamp)), " ", text);
    log.append(...lines.slice(-MOST_LINES).map((line) => row(JSON.parse(line))));
    while (log.children.length > MOST_LINES) log.firstChild.remove();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  async function follow() {
    const response = await request("GET", `system/logs?${new URLSearchParams({ name, tail: 200, follow: true })}`, { signal });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    log.replaceChildren();
    let rest = "";
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      const lines = (rest + part.value).split("\n");
      rest = lines.pop();
      append(lines);
    }
  }

  async function keepFollowing() {
    while (!signal.aborted) {
      // The rest of the page says so if the function or the platform is gone.
      await follow().catch(() => {});
      await pause();
    }
  }
  keepFollowing();
  return section("Logs", log);
}
