// The last five minutes of rate, errors, latency and replicas.

import { h, setText, svg } from "./dom.js";
import { amount, duration, rate } from "./format.js";

const [WIDTH, HEIGHT] = [300, 100];

const CHARTS = [
  { title: "Calls", series: "rate", format: rate, least: 1 },
  { title: "Errors", series: "errors", format: rate, least: 1 },
  { title: "Latency", series: "latency", behind: "slowest", format: duration, least: 0.001 },
  { title: "Replicas", series: "replicas", format: amount, least: 2 },
];

/** The next of 1, 2, 5, 10 and so on. */
function ceiling(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 5, 10].find((factor) => magnitude * factor >= value);
}

/** Each value is a step one second wide, and `null` is a gap. */
function outline(values, top, isClosed) {
  const step = WIDTH / values.length;
  const parts = values.map((value, second) => {
    if (value === null) return "";
    const [left, y] = [second * step, (HEIGHT * (1 - value / top)).toFixed(1)];
    const [begins, ends] = [values[second - 1] == null, values[second + 1] == null];
    const start = begins ? `M${left},${isClosed ? HEIGHT : y}` : "";
    return `${start}V${y}H${left + step}${ends && isClosed ? `V${HEIGHT}Z` : ""}`;
  });
  return parts.join("");
}

function chart({ title, series, behind, format, least }) {
  const [area, line] = [svg("path", { class: "area" }), svg("path", { class: "line" })];
  const cursor = svg("path", { class: "cursor" });
  const grid = svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0,${y}H${WIDTH}`).join("") });
  const [value, note, scale] = [h("strong"), h("span", { class: "note" }), h("span", { class: "scale" })];
  let history;
  let pointed = null;

  function draw() {
    const [values, shaded] = [history[series], history[behind ?? series]];
    const peak = Math.max(0, ...shaded);
    const top = ceiling(Math.max(least, peak));
    line.setAttribute("d", outline(values, top, false));
    area.setAttribute("d", outline(shaded, top, true));
    cursor.setAttribute("d", pointed === null ? "" : `M${((pointed + 0.5) * WIDTH) / values.length},0V${HEIGHT}`);
    const second = pointed ?? values.length - 1;
    const ago = pointed === null ? "" : `${values.length - 1 - second} s ago`;
    const most = behind && shaded[second] !== null ? `slowest ${format(shaded[second])}` : "";
    setText(value, values[second] === null ? "–" : format(values[second]));
    setText(note, [most, ago].filter(Boolean).join(", "));
    setText(scale, format(top));
    plot.setAttribute("aria-label", `${title} in the last five minutes: at most ${format(peak)}`);
  }

  function point(event) {
    if (!history) return;
    const { left, width } = plot.getBoundingClientRect();
    const { length } = history[series];
    const second = Math.min(length - 1, Math.max(0, Math.floor(((event.clientX - left) / width) * length)));
    pointed = event.type === "pointerleave" ? null : second;
    draw();
  }

  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  const plot = svg("svg", { ...frame, onpointermove: point, onpointerleave: point }, grid, area, line, cursor);
  const element = h(
    "figure",
    { class: `card chart ${series}` },
    h("figcaption", {}, title),
    h("div", { class: "now" }, value, note),
    scale,
    plot,
    h("div", { class: "times", "aria-hidden": "true" }, h("span", {}, "5 min ago"), h("span", {}, "now")),
  );
  function show(latest) {
    history = latest;
    draw();
  }
  return { element, show };
}

export function charts() {
  const all = CHARTS.map(chart);
  return {
    element: h("div", { class: "charts" }, all.map(({ element }) => element)),
    show: (history) => all.forEach(({ show }) => show(history)),
  };
}
