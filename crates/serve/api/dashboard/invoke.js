// Calls a function, and shows its reply as text while it arrives.

import { request } from "./api.js";
import { field, form, h, notice, say, section, setText } from "./dom.js";
import { count, duration } from "./format.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const MOST_SHOWN = 1 << 20;

function parseHeaders(text) {
  return text.split("\n").filter((line) => line.trim()).map((line) => {
    const [, name, value] = line.match(/^([^:]+):(.*)$/) ?? [];
    if (!name) throw new Error(`Write each header as Name: value, not ${line}`);
    return [name.trim(), value.trim()];
  });
}

export function invokePanel(name, signal) {
  const method = h("select", {}, METHODS.map((word) => h("option", {}, word)), h("option", { value: "async" }, "POST, async"));
  const path = h("input", { value: "/", spellcheck: "false", autocapitalize: "off" });
  const headers = h("textarea", { rows: 2, spellcheck: "false", placeholder: "Content-Type: application/json" });
  const body = h("textarea", { rows: 3, spellcheck: "false", oninput: preferPost });
  const stop = h("button", { type: "button", hidden: true, onclick: () => call.abort() }, "Stop");
  const [failure, outcome] = [notice(), h("span", { class: "outcome", role: "status" })];
  const [replyHeaders, replyBody] = [h("pre"), h("pre", { class: "reply", tabindex: 0, role: "region", "aria-label": "Reply" })];
  const reply = h("div", { hidden: true }, replyBody, h("details", {}, h("summary", {}, "The reply's headers"), replyHeaders));
  let call;

  function preferPost() {
    if (method.value === "GET") method.value = "POST";
  }

  async function receive(response, started) {
    const head = JSON.parse(decodeURIComponent(response.headers.get("X-Reply")));
    outcome.classList.toggle("bad", head.status >= 400);
    setText(outcome, String(head.status));
    setText(replyHeaders, head.headers.map((header) => header.join(": ")).join("\n"));
    replyBody.replaceChildren();
    reply.hidden = false;
    const [reader, decoder] = [response.body.getReader(), new TextDecoder()];
    let size = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      replyBody.append(decoder.decode(part.value.subarray(0, MOST_SHOWN - size), { stream: true }));
      size += part.value.length;
      if (size > MOST_SHOWN) {
        await reader.cancel();
        throw new Error("Only the first MiB of a reply is shown.");
      }
    }
    setText(outcome, `${head.status} · ${duration((performance.now() - started) / 1000)} · ${count(size)} bytes`);
  }

  async function submit() {
    const isAsync = method.value === "async";
    const wanted = {
      method: isAsync ? "POST" : method.value,
      url: `/${isAsync ? "async-function" : "function"}/${name}/${path.value.trim().replace(/^\//, "")}`,
      headers: parseHeaders(headers.value),
      body: body.value,
    };
    call = new AbortController();
    [reply.hidden, stop.hidden] = [true, false];
    setText(outcome, "Waiting…");
    try {
      const [started, ending] = [performance.now(), AbortSignal.any([signal, call.signal])];
      await receive(await request("POST", "invoke", { body: JSON.stringify(wanted), signal: ending }), started);
    } catch (error) {
      if (reply.hidden) setText(outcome, "");
      const isCut = error instanceof TypeError && !reply.hidden;
      if (!call.signal.aborted) say(failure, isCut ? "The reply broke off." : error.message);
    }
    stop.hidden = true;
  }

  const controls = [
    h("div", { class: "pair" }, field("Method", method), field("Path and query", path)),
    field("Body", body),
    h("details", {}, h("summary", {}, "Headers"), field("One header a line", headers)),
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Send"), stop, outcome),
  ];
  return section("Invoke", form(failure, submit, controls), failure, reply);
}
