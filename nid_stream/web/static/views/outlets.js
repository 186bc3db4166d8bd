// Outlets side by side: the part of its coverage that each gave to each topic.

const MOST_COMPARED = 12;

/** Return a cell, tinted by how far an outlet's share is above that of all the news. */
function comparedShare(share, overall) {
  const cell = element("td", "number", share ? percent(share) : "–");
  const margin = 0.01; // Keeps a few articles in a tiny topic from looking like a large difference.
  const doublings = Math.log2((share + margin) / (overall + margin));
  const strength = Math.round(Math.min(Math.max(doublings - 0.2, 0) / 1.5, 1) * 36);
  cell.style.backgroundColor = `color-mix(in srgb, var(--accent) ${strength}%, transparent)`;
  cell.classList.toggle("below", doublings < -0.5);
  return cell;
}

/** Return the outlets that are compared, each with a way to drop it, and a list from which to add one. */
function outletPicker(names, offered) {
  const chip = (name) => {
    const others = changedAddress({ compare: names.filter((other) => other !== name) });
    const remove = Object.assign(element("span", "", "×"), { ariaLabel: "remove" });
    return element("li", "", inside(others, "chip", feedText(name, "clip"), remove));
  };
  const rest = offered.map(({ outlet }) => outlet).filter((name) => !names.includes(name));
  const list = element("select", "", new Option("Add an outlet", ""), rest.map((name) => new Option(name, name)));
  Object.assign(list, { name: "outlet", ariaLabel: "Add an outlet" });
  list.dataset.address = written(state.address);
  list.onchange = () => go(changedAddress({ compare: [...names, list.value] }));
  return element("ul", "chips", names.map(chip), rest.length > 0 && names.length < MOST_COMPARED && element("li", "", list));
}

function showOutlets({ outlets, offered, topics, days }) {
  const head = cardHead("Outlets compared", covered(days), "h1");
  // A new snapshot must not close the list under a reader who is choosing from it.
  if (document.activeElement.dataset.address === written(state.address)) return "Outlets";
  if (!outlets.length) {
    fill("outlets-view", head, element("p", "none", "No article of this period has an outlet or a link."));
    return "Outlets";
  }
  const heading = (scope, ...content) => Object.assign(element("th", "", ...content), { scope });
  const column = ({ outlet, articles }) =>
    heading("col", inside(addressOf("front", { outlet }), "", feedText(outlet, "clip")), articles && element("span", "faint", counted(articles, "article")));
  const row = (topic) =>
    element("tr", "", heading("row", topicLink(topic)), element("td", "number all", percent(topic.share)), topic.shares.map((share) => comparedShare(share, topic.share)));
  const table = element(
    "table",
    "comparison",
    element("thead", "", element("tr", "", heading("col", "Topic"), heading("col", "All news"), outlets.map(column))),
    element("tbody", "", topics.map(row)),
  );
  fill(
    "outlets-view",
    head,
    element("p", "faint", "Each topic's share of an outlet's coverage. The deeper the blue, the further it is above its share of all the news."),
    source.live && outletPicker(outlets.map(({ outlet }) => outlet), offered),
    element("div", "scrolls", table),
  );
  return "Outlets";
}
