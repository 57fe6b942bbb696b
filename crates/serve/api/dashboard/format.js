// How numbers, names and states are written.

import { h, say, setText } from "./dom.js";

const DEFAULT_NAMESPACE = "openfaas-fn";
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export const amount = (number) => rounded.format(number);
export const count = (number) => number.toLocaleString("en");
export const rate = (perSecond) => `${amount(perSecond)}/s`;
export const duration = (seconds) => (seconds < 0.9995 ? `${amount(seconds * 1000)} ms` : `${amount(seconds)} s`);
export const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });
export const moment = (time) => new Date(time).toLocaleString([], { hour12: false });

/** As in a function's URL. */
export const nameOf = ({ name, namespace }) => (namespace === DEFAULT_NAMESPACE ? name : `${name}.${namespace}`);
export const pageOf = (item) => `#/function/${nameOf(item)}`;

export function stateBadge() {
  return h("div", {}, h("span", { class: "state" }), h("p", { class: "reason", hidden: true }));
}

export function showState(element, { state, reason }) {
  const [badge, why] = element.children;
  badge.dataset.state = state;
  setText(badge, state[0].toUpperCase() + state.slice(1));
  say(why, reason);
}
