// The reader's place in a view, so that Back returns to it and a new view starts at its top.

/** Note, in the history entry that is about to be left, how far down it was and what had the focus. */
function rememberPlace(control = document.activeElement) {
  const part = control.parentElement?.closest("#views-shown [id]");
  history.replaceState({ top: scrollY, part: part?.id, control: identity(control) }, "");
}

/** Having shown the view of a new address, go to where the reader will look next. */
function takePlace(before, now) {
  const { top, part, control } = history.state ?? {};
  const isSamePage = ["view", "id", "after", "page"].every((name) => before?.[name] === now[name]);
  if (top !== undefined) {
    scrollTo(0, top);
    if (part) focusWithin(byId(part), control);
  } else if (before && !isSamePage) {
    const list = now.after && document.querySelector(".view:not([hidden]) .article")?.closest(".card");
    if (list) list.scrollIntoView();
    else scrollTo(0, 0);
    const first = now.view === "text" ? byId("paste") : byId("views-shown");
    if (document.activeElement !== byId("query")) first.focus({ preventScroll: true });
  }
}
