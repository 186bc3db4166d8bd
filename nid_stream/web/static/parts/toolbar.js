// The line above a view: its period, its outlet, and how fresh the news is.

const PERIODS = { Day: 1, Week: 7, Month: 30, Year: 365 };

function periodLinks({ first, today }) {
  const recent = Object.entries(PERIODS).map(([title, days]) => [title, dayOf(Date.parse(today) - (days - 1) * DAY)]);
  const starts = first ? [...recent.filter(([, since]) => since > first), ["All", first]] : [];
  return [["Latest"], ...starts].map(([title, since]) => {
    const until = since && (since > today ? since : today);
    const link = inside(changedAddress({ since, until }), "", title);
    if (state.address.since === since && state.address.until === until) link.setAttribute("aria-current", true);
    return link;
  });
}

function showSummary({ period, time, articles, documents, published, hidden }) {
  const updated = source.live ? ago(Date.now() - Date.parse(published)) : when(published);
  const extent = [counted(articles || documents.learned, "article"), time && ` up to ${when(time)}`];
  fill(
    "summary",
    !source.live && period ? element("strong", "", dateRange(...period)) : extent,
    ` · updated ${updated}`,
    hidden > 0 && ` · ${counted(hidden, "topic")} hidden`,
  );
}

function showToolbar({ overview }) {
  const { outlet } = state.address;
  fill("periods", periodLinks(overview));
  for (const [end, id] of ["since", "until"].entries()) {
    if (document.activeElement !== byId(id)) byId(id).value = overview.period?.[end] ?? "";
  }
  const remove = Object.assign(element("span", "", "×"), { ariaLabel: "show all outlets" });
  fill("chosen-outlet", outlet && inside(changedAddress({ outlet: undefined }), "chip chosen", feedText(`Only ${outlet}`, "clip"), remove));
  showSummary(overview);
}

/** Follow a typed or picked date. If it passes the other end of the period, that moves with it. */
function chooseDate({ target }) {
  if (!target.validity.valid) return;
  const period = { since: byId("since").value || undefined, until: byId("until").value || undefined };
  if (period.since > period.until) period.since = period.until = target.value;
  go(changedAddress(period));
}
