// Topics: their order, their badges and their change. `baseline` is what a share is compared with.

const ratio = ({ share, baseline }) => (baseline > 0 ? share / baseline : 1);

/** Return a topic's gain in units of chance, so that two stray articles do not make a riser. */
function rise({ share, baseline, history, articles }) {
  if (!baseline) return 0;
  const stretch = history.length > 1 ? history.at(-1)[0] - history.at(-2)[0] : 100;
  const total = articles === undefined ? stretch : articles / share;
  return ((share - baseline) * total) / Math.sqrt(baseline * total + 1);
}

const ORDERS = {
  largest: (topic) => topic.share,
  rising: rise,
  newest: (topic) => topic.birth ?? 0,
  usual: (topic) => topic.baseline ?? 0,
};

const ordered = (topics, key) => [...topics].sort((a, b) => key(b) - key(a) || b.share - a.share);

/** Whether the page shows the latest snapshot's topics, rather than the archive's. */
const isLatest = () => !state.view.overview.period && !state.address.outlet;

function badges(topic) {
  return [topic.new && element("span", "badge", "New"), topic.surging && element("span", "badge hot", "Surging")];
}

/** Return a share against its baseline: a percentage, or a multiple from twice on. */
function change(topic) {
  if (!topic.baseline) return null;
  const times = ratio(topic);
  const points = Math.round((times - 1) * 100);
  const multiple = `${times >= 10 ? count(times) : times.toFixed(1)}×`;
  const text = times >= 2 ? multiple : `${points > 0 ? "+" : points < 0 ? "−" : ""}${Math.abs(points)}%`;
  return element("span", `number ${points >= 10 ? "up" : "faint"}`, text);
}
