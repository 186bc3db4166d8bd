// Match a pasted text against the current topics.

const SHOWN_SHARE = 0.03;
const TOPICS_OF_A_TEXT = 5;
const LEAST_FIT = 0.2;

/** The text that was last asked about, and the view that was then shown. Each new view asks again. */
let matched = {};

function textResult({ topics, topic, fit }, shown) {
  if (topic === null) return element("p", "note", "None of these words is known yet.");
  const isHidden = !shown.some(({ id }) => id === topic);
  const lines = ordered(shown.map((one) => ({ ...one, share: topics[one.id] ?? 0 })), ORDERS.largest)
    .filter(({ share }) => share >= SHOWN_SHARE)
    .slice(0, TOPICS_OF_A_TEXT)
    .map((one) => weighted(topicLink(one), one.share, percent(one.share)));
  return [
    isHidden && element("p", "note", "This text is mainly about a topic that is hidden."),
    fit < LEAST_FIT && element("p", "note", "It fits no topic well, so these shares say little."),
    element("ul", "", lines),
  ];
}

async function matchText() {
  const asked = { text: byId("paste").value, view: state.view };
  if (state.address.view !== "text" || (asked.text === matched.text && asked.view === matched.view)) return;
  matched = asked;
  // An empty text is sent too: the server then loads the model while the reader types.
  const result = await ask("infer", { texts: [asked.text.toWellFormed()] }).then(
    ({ results }) => textResult(results[0], asked.view.topics),
    (error) => element("p", "bad", error.message),
  );
  if (matched === asked) fill("paste-result", asked.text.trim() && result);
}

function showText() {
  matchText();
  return "Match a text";
}
