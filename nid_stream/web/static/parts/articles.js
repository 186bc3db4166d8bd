// Articles in lists, a page at a time.

/** Return the outlet's name, or else the site of the link. */
function originOf({ outlet, link }) {
  return outlet ?? /^https?:\/\/(?:[^/?#\\]*@)?(?:www\.)?([^/?#:\\]+)/i.exec(link ?? "")?.[1];
}

function articleItem(article) {
  const { title, lead, link, time, story, duplicate } = article;
  const origin = originOf(article);
  return element(
    "li",
    "article",
    outside(link, "title", feedText(title ?? lead, "clamp")),
    title && lead && feedText(lead, "lead clamp"),
    byline(
      origin && feedText(origin, "clip"),
      time && when(time),
      duplicate && "copy",
      story && inside(storyAddress(story), "", `story of ${counted(story.articles, "article")}`),
    ),
  );
}

/** Return links to the first or previous page and to the next. Each is null, or [title, changes]. */
function pager(back, forward) {
  const links = [back, forward].map((one) => one && inside(changedAddress(one[1]), "more", one[0]));
  if (source.live) return links.some(Boolean) && element("nav", "pager", links);
  return forward && element("p", "none", "The report holds only these. The dashboard has the rest.");
}

/** Return a card's content: a page of articles, which are "newest" or "oldest" first. */
function articleCard({ rows, next }, first, remark) {
  const none = state.view.overview.articles ? "No articles here." : "The archive keeps no articles of this feed.";
  const following = first === "newest" ? "Older articles" : "Later articles";
  return [
    cardHead("Articles", [remark, `${first} first`].filter(Boolean).join(", ")),
    rows.length ? element("ol", "rows", rows.map(articleItem)) : element("p", "none", none),
    pager(state.address.after && [`Back to the ${first}`, {}], next && [following, { after: next }]),
  ];
}
