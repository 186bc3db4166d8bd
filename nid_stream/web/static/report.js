// The report: views that are held in the page, and a search of them. The chart library follows.

const HELD = JSON.parse(byId("views").textContent);
const FOUND_AT_MOST = 30;

const heldView = ({ view, id }) => HELD[id === undefined ? view : `${view}-${id}`];

/** Return a search's view. */
function searchHeld(query) {
  const fits = (...texts) => hasWords(texts.join(" "), query);
  const views = Object.values(HELD);
  const distinct = (rows, key) => [...new Map(rows.map((row) => [key(row), row])).values()].slice(0, FOUND_AT_MOST);
  const matching = (view) => (view.articles?.rows ?? []).filter(({ title, lead }) => fits(title, lead));
  const withMatch = (name) => (row) => ({ ...row, matched: matching(HELD[`${name}-${row.id}`] ?? {})[0]?.title });

  const topics = views.filter((view) => view.topic).map((view) => withMatch("topic")(view.topic));
  const stories = views.flatMap((view) => view.stories?.rows ?? []).map(withMatch("story"));
  const articles = views.flatMap(matching).sort((a, b) => new Date(b.time) - new Date(a.time));
  const fitting = stories.filter((story) => story.matched || fits(story.headline, story.label));
  return {
    overview: HELD.front.overview,
    topics: topics.filter((topic) => topic.matched || fits(topic.label, ...topic.words)),
    stories: { rows: distinct(fitting.sort((a, b) => b.articles - a.articles), ({ id }) => id) },
    articles: { rows: distinct(articles, ({ title, link }) => `${title} ${link}`) },
  };
}

async function reportView(address) {
  if (address.view === "search") return searchHeld(address.q ?? "");
  return heldView(address) ?? { refused: "The report does not hold it." };
}

function reportHolds(address) {
  const isNarrowed = address.outlet || address.topic !== undefined || (address.q && address.view === "stories");
  return !isNarrowed && (address.view === "search" || Boolean(heldView(address)));
}

document.body.classList.add("report");
start({ live: false, holds: reportHolds, view: reportView });
showAddress();
window.addEventListener("load", () => update());
