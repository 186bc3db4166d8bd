// The front page: what is breaking, the biggest stories, and then the topics with their stories.

const BEATS_LISTED = 12;
const RISERS = 3;
const RISING_RATIO = 1.25;
const RISING_MARGIN = 1.5;
const CHANGES = {
  born: ["Formed", ""],
  split: ["Split off", ""],
  surging: ["Surged", "hot"],
  merged: ["Merged", "quiet"],
  retired: ["Retired", "quiet"],
};

/** A story is breaking for a day. It stays a little longer, more quietly, if no other takes its place. */
function breakingCard(story) {
  const hasCooled = presentTime() - Date.parse(story.broke) > DAY;
  return element(
    "article",
    hasCooled ? "card cooled" : "card",
    element("p", "kicker", element("strong", "", hasCooled ? "Broke" : "Breaking"), story.broke && age(story.broke)),
    inside(storyAddress(story), "headline", feedText(story.headline, "clamp")),
    byline(counted(story.articles, "article"), story.outlets > 0 && counted(story.outlets, "outlet"), story.topic && topicLink(story.topic)),
  );
}

/** Return a topic's stories as lines, or some headlines if it has none. */
function beatLines({ stories, headlines }) {
  const line = (story) =>
    element("li", "", inside(storyAddress(story), "", feedText(story.headline, "clamp")), element("span", "number faint", count(story.articles)));
  return [stories.map(line), headlines.map(({ title, link }) => element("li", "", outside(link, "", feedText(title, "clamp"))))];
}

function beatCard(topic, longest) {
  const trend = sparkline(recent(topic).map(([, , share]) => share), longest, colourOf(topic));
  return element(
    "li",
    "card beat",
    topicLink(topic, "name"),
    element("p", "beat-figures", element("strong", "number", percent(topic.share)), change(topic), badges(topic), trend),
    element("ul", "lines", beatLines(topic)),
  );
}

function showBeats(topics, order) {
  const longest = Math.max(...topics.map((topic) => recent(topic).length));
  const listed = state.extent === "all" ? topics : topics.slice(0, BEATS_LISTED);
  const orders = isLatest() ? { largest: "Now", rising: "Rising", newest: "Newest", usual: "Usual" } : { largest: "Largest", rising: "Rising" };
  const explained = isLatest() ? "Share of the latest news, against the usual share" : "Share of the period, against as many days before it";
  const [extent, offer] = state.extent === "all" ? ["first", `Show the first ${BEATS_LISTED}`] : ["all", `Show all ${count(topics.length)} topics`];
  fill(
    "topics",
    element("div", "section-head", element("h2", "", "Topics"), element("p", "faint", explained), choice("order", orders, order)),
    topics.length ? element("ol", "beats", listed.map((topic) => beatCard(topic, longest))) : element("p", "none", "No news in this period."),
    topics.length > BEATS_LISTED && setter("extent", extent, "more", offer),
  );
}

function showRising(topics) {
  const isClear = (topic) => topic.surging || (ratio(topic) >= RISING_RATIO && rise(topic) >= RISING_MARGIN);
  const rising = ordered(topics.filter(isClear), (topic) => rise(topic) + (topic.surging ? 1e6 : 0)).slice(0, RISERS);
  const item = (topic) => element("li", "brief", topicLink(topic), badges(topic), change(topic));
  fill("rising", rising.length > 0 && [cardHead("Rising topics"), element("ul", "", rising.map(item))]);
}

function showChanges(changes) {
  const item = ({ kind, topic, label, other, time, rising }) => {
    const [name, tone] = CHANGES[kind];
    const hasSuccessor = other && (kind === "merged" || kind === "retired");
    const text = hasSuccessor ? `${label} → ${other.label}` : rising.length ? `${rising.join(", ")}, in ${label}` : label;
    const link = topicLink({ id: topic, label: text });
    return element("li", "brief", element("span", `badge ${tone}`, name), link, time && element("span", "number faint", age(time)));
  };
  fill("changes", changes.length > 0 && [cardHead("Changes in the topics"), element("ul", "changes", changes.map(item))]);
}

function showFront(view) {
  const order = isLatest() || state.order === "rising" ? state.order : "largest";
  const topics = ordered(view.topics, ORDERS[order]);
  const charted = topics.slice(0, CHARTED);
  assignColours(charted);
  const key = (topic) => {
    const item = element("li", "", element("span", "dot"), topicLink(topic));
    item.firstChild.style.color = colourOf(topic);
    item.dataset.topic = topic.id;
    return item;
  };
  fill("breaking", view.breaking.map(breakingCard));
  fill("front-stories", storyCard("Biggest stories", view.stories, addressOf("stories")));
  fill("legend", charted.map(key));
  showRising(topics);
  showChanges(view.changes);
  showBeats(topics, order);
  showShares("front-chart", charted);
}
