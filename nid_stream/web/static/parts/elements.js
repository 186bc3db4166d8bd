// Elements. Whatever comes from the feed enters the page here, as text nodes.

const byId = (id) => document.getElementById(id);

/** Return an element. A child is a node, a text, a list of those, or something empty to skip. */
function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Return the feed's text in its own direction. The classes `clip` and `clamp` cut it to its room. */
function feedText(text, classes = "") {
  const node = Object.assign(element("span", classes, text), { dir: "auto" });
  if (/clip|clamp/.test(classes)) node.title = text;
  return node;
}

const isWebAddress = (link) => /^https?:\/\//i.test(link ?? "");

/** Return a link to an article if its address is http(s), and otherwise only the content. */
function outside(link, classes, ...children) {
  if (!isWebAddress(link)) return element("span", classes, ...children);
  return Object.assign(element("a", classes, ...children), { href: link, target: "_blank", rel: "noopener noreferrer" });
}

/** Return a button. dashboard.js hears its click, and sets `state[name]` to the value. */
function setter(name, value, classes, ...children) {
  return Object.assign(element("button", classes, ...children), { type: "button", name, value });
}

/** Return a switch between the values of `state[name]`, from an object of their titles. */
function choice(name, titles, chosen = state[name]) {
  const buttons = Object.entries(titles).map(([value, title]) => {
    const button = setter(name, value, "", title);
    button.setAttribute("aria-pressed", value === chosen);
    return button;
  });
  return element("div", "choice", buttons);
}

/** Return what tells a control from the others of its part, however often that is built again. */
const identity = (control) => control.getAttribute("href") ?? `${control.name} ${control.ariaPressed && control.value}`;

function focusWithin(part, wanted) {
  const controls = [...part.querySelectorAll("a, button, select")];
  (controls.find((control) => identity(control) === wanted) ?? controls[0])?.focus({ preventScroll: true });
}

/** Replace a part's content, leaving the keyboard's focus where it was. An empty part is not shown. */
function fill(id, ...children) {
  const [part, fresh, active] = [byId(id), element("div", "", ...children), document.activeElement];
  if (fresh.innerHTML === part.innerHTML) return;
  part.replaceChildren(...fresh.childNodes);
  if (!active.isConnected) focusWithin(part, identity(active));
}

/** Return a card's heading, with a quiet remark or a control beside it. */
function cardHead(title, beside, tag = "h2") {
  return element("div", "card-head", element(tag, "", title), typeof beside === "string" ? element("p", "faint", beside) : beside);
}

/** Return a heading and its list, or nothing if the list is empty. */
const titledList = (title, classes, items) => (items.length ? [element("h3", "", title), element("ul", classes, items)] : []);

/** Return a line of small facts. The style sheet puts dots between them. */
const byline = (...facts) => element("p", "byline", facts.filter(Boolean).map((fact) => element("span", "", fact)));

/** Return figures under their names, from [name, value] pairs. */
function figures(...pairs) {
  const figure = ([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value));
  return element("dl", "figures", pairs.filter(Boolean).map(figure));
}

/** Return a list's item with a name, a bar and a figure. */
function weighted(name, fraction, figure) {
  const bar = element("span");
  bar.style.width = `${Math.min(Math.max(fraction, 0), 1) * 100}%`;
  return element("li", "weighted", name, element("span", "meter", bar), element("span", "number faint", figure));
}
