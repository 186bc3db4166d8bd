// One topic, present or past: its share, its stories, its articles and its words.

const WORDS_LISTED = 16;

/** Say when a topic ended, and which topic carries on from it. */
function ending({ ended, heir }, successor) {
  const date = ended ? ` on ${when(ended)}` : "";
  if (!successor) return element("p", "note", `This topic was retired${date}. It has no successor.`);
  const later = heir && heir.id !== successor.id && [", which is now part of ", topicLink(heir)];
  return element("p", "note", `This topic ended${date}. Its successor is `, topicLink(successor), later, ".");
}

function topicFigures(topic) {
  const isNow = topic.current && isLatest();
  return figures(
    [isNow ? "Share now" : "Share", percent(topic.share)],
    topic.baseline > 0 && [isNow ? "Usual share" : "The period before", percent(topic.baseline)],
    topic.baseline > 0 && ["Change", change(topic)],
    ["Articles", count(topic.articles)],
  );
}

/** A current topic has a profile. Of a past one, the archive keeps the leading words. */
function topicWords(topic, profile) {
  const chips = (words) => words.map((word) => element("li", "", inside(addressOf("search", { q: word }), "chip", feedText(word, "clip"))));
  if (!profile) return titledList("Its leading words", "chips", chips(topic.words));
  const word = ([text, weight]) => weighted(feedText(text, "clip"), weight / profile.words[0][1], percent(weight));
  const related = (other) => weighted(topicLink(other), other.correlation, other.correlation.toFixed(2));
  return [
    titledList("Words that set it apart now", "chips", chips(profile.distinctive)),
    titledList("Related topics, by correlation", "related", profile.related.map(related)),
    titledList("Most likely words", "words", profile.words.slice(0, WORDS_LISTED).map(word)),
    titledList("Typical headlines", "rows", profile.headlines.filter(({ title }) => title).map(articleItem)),
  ];
}

function showTopic({ topic, successor, profile, stories, articles }) {
  fill(
    "topic-head",
    element("p", "kicker", `Topic ${topic.id}`, badges(topic)),
    element("h1", "", feedText(topic.label, "clamp")),
    !topic.current && ending(topic, successor),
    (topic.current || topic.share > 0) && topicFigures(topic),
  );
  const more = addressOf("stories", { topic: topic.id });
  fill("topic-stories", stories.rows.length > 0 && storyCard("Biggest stories", stories, more));
  // A topic that ended while the first ones were settling has passed all its articles on.
  fill("topic-articles", (topic.current || articles.rows.length > 0) && articleCard(articles, "newest", covered()));
  fill("topic-words", topicWords(topic, profile));
  showShares("topic-chart", [topic]);
  return topic.label;
}
