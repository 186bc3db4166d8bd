// The served dashboard: follow the state folder, and ask again for whatever has failed.

const POLL_MILLISECONDS = 1500;

/** The chart library is large, so it follows the news. If it fails to come, the next poll asks again. */
function loadChartLibrary() {
  if (byId("chart-library")) return;
  const script = Object.assign(element("script"), { id: "chart-library", src: "static/chart.js" });
  Object.assign(script, { onload: () => update(), onerror: () => script.remove() });
  document.head.append(script);
}

async function follow() {
  try {
    const { revision, run } = await ask("status");
    state.run = run;
    const isCurrent = state.view !== undefined && revision === (state.view?.revision ?? null);
    if (!isCurrent || state.fault) await showAddress();
    else if (state.address.view === "feed") update();
    else showCondition();
    if (!byId("toolbar").hidden) showSummary(state.view.overview);
    loadChartLibrary();
  } catch (error) {
    update({ fault: error });
  }
}

async function keepFollowing() {
  await follow();
  // Each refused request would raise the browser's sign-in prompt again.
  while (state.fault?.status !== 401) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden) await follow();
  }
}

VIEWS.text = showText;
afterTyping("paste", matchText);
for (const id of ["since", "until"]) byId(id).addEventListener("change", chooseDate);
for (const id of ["front-chart", "topic-chart"]) listenForDragging(byId(id));
byId("alert").addEventListener("click", (event) => {
  if (event.target.id !== "reload") return;
  event.preventDefault();
  location.reload();
});
start({ live: true, holds: () => true, view: askForView });
keepFollowing();
