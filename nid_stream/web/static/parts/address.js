"use strict";
// The page's address, such as #topic-3?since=2024-03-01. It holds all that a colleague needs.

const VIEW_IN_ADDRESS = /^#?(?:(?<one>topic|story)-(?<id>\d+)|(?<view>stories|search|outlets|text|feed))?(?:\?(?<rest>.*))?$/s;
const PARAMETERS = ["q", "topic", "since", "until", "outlet", "after", "page"];

/** Return the address in the location bar. One that is not ours is the front page's. */
function readAddress() {
  const { one, id, view, rest } = VIEW_IN_ADDRESS.exec(location.hash)?.groups ?? {};
  const given = new URLSearchParams(rest);
  const parameters = PARAMETERS.filter((name) => given.get(name)).map((name) => [name, given.get(name)]);
  return { view: one ?? view ?? "front", id, ...Object.fromEntries(parameters), compare: given.getAll("compare") };
}

/** Return values as a query string, without those that are unset. A list repeats its name. */
function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs).toString();
}

function written({ view, id, ...parameters }) {
  const place = view === "front" ? "" : id === undefined ? view : `${view}-${id}`;
  const rest = queryString(parameters);
  return `#${place}${rest && "?"}${rest}`;
}

/** Return the address of another view, in the same period and at the same outlet. */
function addressOf(view, more = {}) {
  const { since, until, outlet } = state.address;
  return { view, since, until, outlet, ...more };
}

/** Return the present address with some changes, from its first page on. */
function changedAddress(changes) {
  return { ...state.address, after: undefined, page: undefined, ...changes };
}

/** Return a link within the page, or only its content where a report does not hold that view. */
function inside(address, classes, ...children) {
  if (!source.holds(address)) return element("span", classes, ...children);
  return Object.assign(element("a", classes, ...children), { href: written(address) });
}

/** Go to an address. With `replace`, Back skips the one that is left. */
function go(address, replace = false) {
  rememberPlace();
  history[replace ? "replaceState" : "pushState"](null, "", written(address));
  followAddress();
}
