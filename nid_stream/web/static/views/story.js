// One story: its articles in time order, its growth and its outlets.

const OUTLETS_LISTED = 10;
const FEWEST_STEPS = 7;

function showGrowth({ growth, step, first }) {
  const [length, byDate] = [step * 1000, step * 1000 === DAY];
  byId("growth").hidden = !first || !growth.length;
  fill("growth-head", element("h2", "", "Growth"), element("p", "faint", `Articles ${byDate ? "a day" : "an hour"}`));
  if (!window.Chart || byId("growth").hidden) return;
  const counts = new Map(growth.map(({ time, articles }) => [Date.parse(time), articles]));
  const start = Date.parse(growth[0].time);
  const steps = Math.max((Date.parse(growth.at(-1).time) - start) / length + 1, FEWEST_STEPS);
  let total = 0;
  const data = Array.from({ length: steps }, (_, index) => {
    const time = start + index * length;
    const y = counts.get(time) ?? 0;
    return { x: byDate ? placeOfDate(time) : time, y, time, total: (total += y) };
  });
  const bars = { data, backgroundColor: resolved("var(--accent)"), borderRadius: 2, maxBarThickness: 36 };
  const scales = { x: timeAxis(data[0].x, data.at(-1).x, byDate), y: verticalAxis({ precision: 0 }) };
  draw("growth-chart", "bar", [bars], scales, {
    title: ([{ raw }]) => (byDate ? DATES : MOMENTS).format(raw.time),
    label: ({ raw }) => ` ${counted(raw.y, "article")}, ${count(raw.total)} so far`,
  });
}

function showStoryOutlets(outlets) {
  const line = ({ outlet, articles, first }) => {
    const name = element("span", "pair", inside(addressOf("front", { outlet }), "", feedText(outlet, "clip")), first && element("span", "faint", `from ${when(first)}`));
    return weighted(name, articles / outlets[0].articles, count(articles));
  };
  const isAll = state.outlets === "all";
  const offer = isAll ? `Show the first ${OUTLETS_LISTED}` : `Show all ${count(outlets.length)} outlets`;
  fill(
    "story-outlets",
    outlets.length > 0 && [cardHead("Outlets"), element("ul", "", (isAll ? outlets : outlets.slice(0, OUTLETS_LISTED)).map(line))],
    outlets.length > OUTLETS_LISTED && setter("outlets", isAll ? "first" : "all", "more", offer),
  );
}

function showStory({ story, articles }) {
  const hasMerged = story.id !== Number(state.address.id);
  fill(
    "story-head",
    element("p", "kicker", story.topic ? ["Story in", topicLink(story.topic)] : "Story"),
    element("h1", "headline", outside(story.link, "", feedText(story.headline, "clamp"))),
    story.label !== story.headline && feedText(story.label, "faint clip"),
    hasMerged && element("p", "note", `Story ${state.address.id} has merged into this one.`),
    figures(
      ["Articles", count(story.articles)],
      story.outlets > 0 && ["Outlets", count(story.outlets)],
      story.first && ["Began", when(story.first)],
      story.last && ["Latest", when(story.last)],
    ),
  );
  fill("story-articles", articleCard(articles, "oldest", counted(story.articles, "article")));
  showStoryOutlets(story.by_outlet);
  showGrowth(story);
  return story.headline;
}
