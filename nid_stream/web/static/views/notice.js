// What stands in for a view that has nothing to show.

function waitingText(overview) {
  const next = state.run?.running ? "This page updates by itself." : "They will appear once a run has learned enough news.";
  if (!overview) return next;
  const needed = `about ${count(overview.needed)} more ${overview.needed === 1 ? "is" : "are"} needed`;
  return `${counted(overview.documents.learned, "article")} learned so far, and ${needed}. ${next}`;
}

/** Return a title and a text if the view at this address cannot be shown. */
function noticeFor({ view: name, id }, view) {
  if (name === "feed") return null;
  if (view?.refused) return ["This address cannot be shown", view.refused];
  if (!view?.overview.topics) {
    if (view?.overview.hidden) return ["Every topic is hidden", "Show a topic again to see it here."];
    return ["Waiting for the first topics", waitingText(view?.overview)];
  }
  if (id !== undefined && !view[name]) return [`There is no ${name} ${id} to show`, "It never existed in this feed, or it is hidden."];
  return null;
}

function showNotice([title, text]) {
  const home = state.address.view !== "front" || state.view?.refused;
  fill("notice", element("h1", "", title), element("p", "faint", text), home && inside({ view: "front" }, "link", "Go to the front page"));
  return title;
}
