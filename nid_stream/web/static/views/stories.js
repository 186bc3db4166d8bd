// All the stories of a period, a topic or a search, a page at a time.

function showStories({ stories, topic }) {
  const { q, page = 1 } = state.address;
  const title = q ? `Stories for “${q}”` : topic ? `Stories in ${topic.label}` : "Biggest stories";
  fill(
    "stories-view",
    storyCard(feedText(title), stories, null, "h1"),
    pager(page > 1 && ["Bigger stories", { page: page - 1 }], stories.more && ["Smaller stories", { page: Number(page) + 1 }]),
  );
  return title;
}
