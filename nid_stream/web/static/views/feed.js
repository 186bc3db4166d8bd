// The feed's counts, and the state of each source.

const OUTCOMES = { read: "Read", learned: "Learned", duplicate: "Duplicates", empty: "Empty", rejected: "Rejected" };

function sourceItem({ name, state, lag, problem }) {
  const doing = element("span", `number ${problem ? "bad" : "faint"}`, state, lag > 0 && ` · ${count(lag)} waiting`);
  return element("li", "", element("p", "brief", feedText(name, "clip"), doing), problem && feedText(problem, "faint"));
}

function showFeed(view) {
  const { running, sources, documents_per_second: rate } = state.run ?? {};
  const counts = Object.entries(OUTCOMES).map(([key, title]) => [title, count(view?.overview.documents[key] ?? 0)]);
  const failingFirst = running ? [...sources].sort((a, b) => Boolean(b.problem) - Boolean(a.problem)) : [];
  fill(
    "feed-view",
    cardHead("The feed", source.live && !running ? "No run is writing to this folder" : "Since the state began", "h1"),
    figures(...counts, running && ["Per second", rate < 10 ? rate.toFixed(1) : count(rate)]),
    titledList("Sources", "rows sources", failingFirst.map(sourceItem)),
  );
  return "The feed";
}
