// The page's state, and how a change reaches the screen. live.js or report.js calls `start`, and then `showAddress`.

const TYPING_MILLISECONDS = 250;
const VIEWS = { front: showFront, stories: showStories, story: showStory, topic: showTopic, search: showSearch, outlets: showOutlets, feed: showFeed };
const TABS = { front: "Front page", stories: "Stories", outlets: "Outlets", text: "Match a text" };
const WITHOUT_PERIOD = ["notice", "story", "text", "feed"];

const state = {
  address: readAddress(),
  /** The content at `address`: undefined until it has come, and null while there is no snapshot. */
  view: undefined,
  run: null,
  fault: null,
  order: "largest",
  range: "recent",
  extent: "first",
  outlets: "first",
};

/** Where views come from: `live`, `holds(address)`, and `view(address)`, which may throw. */
let source;
let latestRequest = 0;

/** Change the state, and show it. */
function update(changes = {}) {
  Object.assign(state, changes);
  const { address, view } = state;
  const tab = ([name, title]) => {
    const link = source.holds(addressOf(name)) && inside(addressOf(name), "", title);
    if (link && name === address.view) link.setAttribute("aria-current", "page");
    return link;
  };
  fill("tabs", Object.entries(TABS).map(tab));
  showCondition();
  if (view === undefined) return;

  const notice = noticeFor(address, view);
  const name = notice ? "notice" : address.view;
  for (const part of byId("views-shown").children) part.hidden = part.id !== `${name}-view`;
  byId("toolbar").hidden = WITHOUT_PERIOD.includes(name);
  if (!byId("toolbar").hidden) showToolbar(view);
  const title = notice ? showNotice(notice) : VIEWS[name](view);
  document.title = title ? `${title} · News desk` : "News desk";
}

/** Show the view at the location bar's address. Only the latest request counts. */
async function showAddress() {
  const [address, before, request] = [readAddress(), state.view === undefined ? null : state.address, ++latestRequest];
  const result = await source.view(address).then((view) => ({ address, view, fault: null }), (fault) => ({ fault }));
  if (request !== latestRequest) return;
  byId("views-shown").ariaBusy = false;
  update(result);
  if (!result.fault && (!before || written(before) !== written(address))) takePlace(before, address);
}

function followAddress() {
  if (document.activeElement !== byId("query")) byId("query").value = readAddress().q ?? "";
  byId("views-shown").ariaBusy = true;
  showAddress();
}

function afterTyping(id, action) {
  let timer;
  byId(id).addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_MILLISECONDS);
  });
}

/** A search is one step of the history, however many letters it took. */
function search() {
  const q = byId("query").value.trim();
  const isSearching = readAddress().view === "search";
  if (q || isSearching) go(q ? addressOf("search", { q }) : addressOf("front"), isSearching);
}

function followClick({ target }) {
  const control = target.closest("a[href^='#'], button[name]");
  if (control?.matches("a")) rememberPlace(control);
  else if (control) followButton(control);
}

/** "Show all" moves out of sight as its list grows, so the focus goes to the first item that is added. */
function followButton(button) {
  const [part, listed] = [button.closest("[id]"), button.matches(".more") && button.previousElementSibling.children.length];
  update({ [button.name]: button.value });
  if (!listed) return;
  const added = part.querySelector(":is(ol, ul)").children[listed];
  (added?.querySelector("a") ?? part.querySelector(".more")).focus();
}

function start(chosenSource) {
  source = chosenSource;
  history.scrollRestoration = "manual";
  window.addEventListener("hashchange", () => {
    byId("query").blur(); // Back must be able to change its text.
    followAddress();
  });
  document.addEventListener("click", followClick);
  document.addEventListener("keydown", followKey);
  byId("skip").addEventListener("click", () => byId("views-shown").focus());
  byId("legend").addEventListener("pointerover", ({ target }) => highlight("front-chart", Number(target.closest("li")?.dataset.topic)));
  byId("legend").addEventListener("pointerleave", () => highlight("front-chart", null));
  afterTyping("query", search);
  listenForTheme(() => update());
  byId("query").value = state.address.q ?? "";
}
