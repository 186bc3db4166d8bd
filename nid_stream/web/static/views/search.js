// What a search has found.

function foundTopic(topic) {
  return element(
    "li",
    "found",
    element("p", "brief", topicLink(topic, "name"), topic.current === false && element("span", "badge quiet", "Ended")),
    topic.matched && feedText(topic.matched, "faint clamp"),
  );
}

function showSearch({ topics, stories, articles }) {
  const { q = "" } = state.address;
  const isFound = topics.length + stories.rows.length + articles.rows.length > 0;
  const card = (content, classes = "") => element("section", `card ${classes}`, content);
  const news = [
    stories.rows.length > 0 && card(storyCard("Stories", stories, addressOf("stories", { q }))),
    articles.rows.length > 0 && card(articleCard(articles, "newest", source.live && covered())),
  ].filter(Boolean);
  const beats = topics.length > 0 && card([cardHead("Topics"), element("ul", "rows", topics.map(foundTopic))], "first-on-phones");
  const wider = addressOf("search", { q, since: undefined, until: undefined, outlet: undefined });
  const advice = isLatest() || !source.live ? "A search finds news that has every one of its words." : inside(wider, "link", "Search the whole archive");
  const title = `${isFound ? "Results" : "Nothing found"} for “${q}”`;
  fill(
    "search-view",
    element("header", "page-head", element("h1", "", feedText(title, "clamp")), !isFound && element("p", "faint", advice)),
    element("div", "columns", news.length > 0 && element("div", "stack", news), beats),
  );
  return title;
}
