// Stories in lists.

const storyAddress = (story) => addressOf("story", { id: story.id });

function topicLink(topic, classes = "") {
  return inside(addressOf("topic", { id: topic.id }), classes, feedText(topic.label, "clip"));
}

function storySpan({ first, last }) {
  if (!first) return null;
  return state.view.overview.period || !source.live ? dateRange(first, last) : `began ${age(first)}`;
}

function storyItem(story) {
  const isOtherwiseMatched = story.matched && !hasWords(story.headline, state.address.q);
  const isOnItsTopic = state.address.view === "topic" || state.address.topic;
  const isPart = story.articles < story.total_articles;
  return element(
    "li",
    "story",
    element(
      "div",
      "",
      inside(storyAddress(story), "headline", feedText(story.headline, "clamp")),
      isOtherwiseMatched && feedText(`Matched: ${story.matched}`, "matched clip"),
      byline(story.outlets > 0 && counted(story.outlets, "outlet"), storySpan(story), story.topic && !isOnItsTopic && topicLink(story.topic)),
    ),
    sparkbars(story.trend),
    element("p", "size", element("strong", "", count(story.articles)), isPart ? `of ${count(story.total_articles)}` : "articles"),
  );
}

/** Return a card's content: a listing of stories, and a link to `more` if there are more. */
function storyCard(title, listing, more, tag = "h2") {
  const none = element("p", "none", "No story has two articles here yet.");
  const { outlet } = state.address;
  return [
    cardHead(title, `${covered(listing.days)}${outlet ? `, carried by ${outlet}, and counted at all outlets` : ""}`, tag),
    listing.rows.length ? element("ol", "rows", listing.rows.map(storyItem)) : none,
    listing.more && more && source.holds(more) && inside(more, "more", "More stories"),
  ];
}
