// Serves `function/handler.js` to the gateway or the watchdog in front of it.
"use strict";

const { Buffer } = require("node:buffer");
const { existsSync } = require("node:fs");
const http = require("node:http");
const querystring = require("node:querystring");

const MOST_BODY = 1 << 28;
const IS_RAW = process.env.RAW_BODY === "true";
const LIMIT = toBytes(IS_RAW ? process.env.MAX_RAW_SIZE : process.env.MAX_JSON_SIZE) ?? MOST_BODY;
const PARAMS = JSON.parse(process.env.FUNI_PARAMS || "{}");
const IS_EXPRESS_4 = require("./package.json").likeExpress === 4;
const INFLATERS = { gzip: "gunzipSync", deflate: "inflateSync", br: "brotliDecompressSync" };

function toBytes(size) {
  const [, number, unit] = /^([\d.]+) *([kmg]?)b?$/i.exec(size ?? "") ?? [];
  return number && Math.floor(number * 1024 ** ["", "k", "m", "g"].indexOf(unit.toLowerCase()));
}

class Context {
  statusCode = 200;
  headerValues = {};
  params = PARAMS;
  #response;
  #isAnswered = false;

  constructor(response) {
    this.#response = response;
  }

  status(statusCode) {
    if (!statusCode) return this.statusCode;
    this.statusCode = statusCode;
    return this;
  }

  headers(values) {
    if (!values) return this.headerValues;
    this.headerValues = values;
    return this;
  }

  succeed(value) {
    if (this.#isAnswered) return;
    this.#isAnswered = true;
    send(this.#response, this.statusCode, this.headerValues, value).catch((error) => abort(this.#response, error));
  }

  fail(reason) {
    console.error(reason);
    if (Number(this.statusCode) === 200) this.statusCode = 500;
    this.succeed(reason?.constructor === Object ? reason : String(reason));
  }
}

async function send(response, status, headers, value) {
  const isStream = typeof value?.[Symbol.asyncIterator] === "function" || typeof value?.next === "function";
  let [body, type] = [value ?? "", "text/html; charset=utf-8"];
  if (body instanceof Uint8Array) type = "application/octet-stream";
  else if (typeof body !== "string" && !isStream) [body, type] = [JSON.stringify(body), "application/json"];
  response.statusCode = status;
  response.setHeader("Content-Type", type);
  for (const [name, text] of Object.entries(headers)) response.setHeader(name, text);
  if (typeof body === "string" && /^text\/[\w-]+$/.test(response.getHeader("Content-Type"))) {
    response.setHeader("Content-Type", `${response.getHeader("Content-Type")}; charset=utf-8`);
  }
  // Node.js itself gives the length for other methods.
  if (response.req.method === "HEAD" && body.length) response.setHeader("Content-Length", Buffer.byteLength(body));
  if (!isStream) return response.end(body);
  response.flushHeaders();
  await require("node:stream/promises").pipeline(body, response);
}

// Once the reply has begun, only a cut connection tells the caller.
function abort(response, error) {
  if (error?.code !== "ERR_STREAM_PREMATURE_CLOSE") console.error(error);
  if (response.headersSent) return response.destroy();
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  refuse(response, 500, "the handler failed");
}

function refuse(response, status, reason) {
  response.writeHead(status, { "Content-Type": "text/plain" }).end(`${reason}\n`);
}

// `a[b]=1&c[]=2&d[5]=3` is {a: {b: "1"}, c: ["2"], d: ["3"]}, as with Express.
function parseForm(text) {
  const form = {};
  for (const [name, value] of Object.entries(querystring.parse(text))) {
    const keys = /^[^[]+(\[[^\]]*\]){1,32}$/.test(name) ? name.replaceAll("]", "").split("[") : [name];
    const isList = keys.length > 1 && keys.at(-1) === "" && keys.pop() === "";
    let holder = form;
    for (const [index, key] of keys.entries()) {
      if (key in Object.prototype || typeof holder !== "object") break;
      if (Array.isArray(holder) && !/^\d\d?$/.test(key)) break;
      if (index === keys.length - 1) holder[key] = isList ? [value].flat() : value;
      else holder = holder[key] ??= /^\d\d?$/.test(keys[index + 1]) ? [] : {};
    }
  }
  return JSON.parse(JSON.stringify(form, (_, value) => (Array.isArray(value) ? value.flat(0) : value)));
}

function parseBody(headers, bytes) {
  const inflater = INFLATERS[headers["content-encoding"]];
  if (inflater) bytes = require("node:zlib")[inflater](bytes, { maxOutputLength: LIMIT });
  if (IS_RAW) return bytes;
  const [, type, charset] = /^([^; ]*)(?:.*charset="?([^;" ]+))?/.exec(headers["content-type"].toLowerCase());
  const text = () => new (require("node:util").TextDecoder)(charset).decode(bytes);
  if (type === "application/json") return bytes.length ? JSON.parse(text()) : {};
  if (type === "application/x-www-form-urlencoded") return parseForm(text());
  return type.startsWith("text/") ? text() : bytes;
}

async function call(handler, request, response, body) {
  const { method, headers, url } = request;
  const mark = url.includes("?") ? url.indexOf("?") : url.length;
  const query = (IS_EXPRESS_4 ? parseForm : querystring.parse)(url.slice(mark + 1));
  if (IS_EXPRESS_4 && body === undefined) body = {};
  const event = { body, headers, method, query, path: url.slice(0, mark) };
  const context = new Context(response);
  try {
    const result = handler(event, context, (error, value) => (error ? context.fail(error) : context.succeed(value)));
    const awaitsCallback = result === undefined && handler.length > 2;
    if (!awaitsCallback) context.succeed(await result);
  } catch (error) {
    if (response.headersSent) console.error(error);
    else abort(response, error);
  }
}

function receive(handler, request, response) {
  const { headers } = request;
  headers["content-type"] ||= "text/plain";
  if (!("content-length" in headers || "transfer-encoding" in headers)) return call(handler, request, response);
  const chunks = [];
  let size = 0;
  request.on("data", (chunk) => (size += chunk.length) <= LIMIT && chunks.push(chunk));
  request.on("end", () => {
    if (size > LIMIT) return refuse(response, 413, `the body is larger than ${LIMIT} bytes`);
    try {
      call(handler, request, response, parseBody(headers, Buffer.concat(chunks)));
    } catch (error) {
      refuse(response, 400, `cannot read the body: ${error.message}`);
    }
  });
}

async function load() {
  const file = require("node:path").join(require.main.path, "function", "handler.mjs");
  const path = existsSync(file) ? file : require.resolve("./function/handler");
  let exported;
  try {
    exported = require(path);
  } catch (error) {
    if (!["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"].includes(error.code)) throw error;
    exported = await import(require("node:url").pathToFileURL(path));
  }
  const handler = [exported, exported?.default, exported?.handler].find((value) => typeof value === "function");
  if (!handler) throw new Error("handler.js must export a function");
  return handler;
}

/** Lets the open calls finish before SIGTERM takes effect, since a service manager signals every process at once. */
function drainOnTermination(server) {
  process.once("SIGTERM", () => {
    server.close(() => process.kill(process.pid, "SIGTERM"));
    setInterval(() => server.closeIdleConnections(), 10).unref();
  });
}

load().then((handler) => {
  // The gateway has the deadlines, and closes the connections that it no longer needs.
  const options = { keepAliveTimeout: 0, requestTimeout: 0, maxHeaderSize: 1 << 20 };
  const server = http.createServer(options, (request, response) => receive(handler, request, response));
  if (process.listenerCount("SIGTERM") === 0) drainOnTermination(server);
  const path = process.env.FUNI_SOCKET;
  delete process.env.FUNI_SOCKET;
  server.listen(path ? { path } : { host: "127.0.0.1", port: process.env.http_port || 3000 });
});
