// Shortcuts: / to search, the arrows to move among stories and topics, Escape to leave a view.

function followKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = target.matches("input, textarea, select");
  const items = [...document.querySelectorAll(".view:not([hidden]) :is(a.headline, a.name, a.title)")];
  let next = null;
  if (key === "Escape" && !isTyping && state.address.view !== "front") go(addressOf("front"));
  else if (key === "/" && !isTyping) next = byId("query");
  else if (target === byId("query") && ["ArrowDown", "Enter"].includes(key)) next = items[0];
  else if (items.includes(target)) next = items[items.indexOf(target) + { ArrowDown: 1, ArrowUp: -1 }[key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
}
