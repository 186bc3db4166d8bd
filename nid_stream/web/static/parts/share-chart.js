// Topics' shares over time. A history is a list of [documents, time, share].

const CHARTED = 5;
const RECENT_POINTS = 16;
const seriesOf = new Map();

/** Only a snapshot's history counts documents. The archive's is that of the period, and is shown whole. */
const isOfSnapshot = ({ history }) => Boolean(history[0]?.[0]);
const recent = (topic) => (isOfSnapshot(topic) ? topic.history.slice(-RECENT_POINTS) : topic.history);

/** Give the charted topics their colours. A topic keeps its colour while it stays on the chart. */
function assignColours(topics) {
  const ids = topics.map((topic) => topic.id);
  for (const id of seriesOf.keys()) if (!ids.includes(id)) seriesOf.delete(id);
  const free = [...Array(CHARTED).keys()].filter((series) => ![...seriesOf.values()].includes(series));
  for (const id of ids) if (!seriesOf.has(id)) seriesOf.set(id, free.shift());
}

const colourOf = (topic) => (seriesOf.has(topic.id) ? `var(--series-${seriesOf.get(topic.id)})` : "");

/** Return "date" or "time" if the feed's own are all there, in order, and tell stretches apart. */
function axisKind(histories) {
  const ordered = (history) => history.every(([, time], index) => time && (!index || time >= history[index - 1][1]));
  const moments = histories.flat();
  const distinct = (part) => new Set(moments.map((moment) => moment[part])).size;
  const [isByDate, isCounted] = [moments.every(([, time]) => isBareDate(time)), moments[0][0]];
  const fewest = isByDate ? 1 : Math.max(1, distinct(0) / 2);
  if (isCounted && !(histories.every(ordered) && distinct(1) > fewest)) return "documents";
  return isByDate ? "date" : "time";
}

/** Return a function from a point of a history to its place on the axis. */
function placer(histories, kind) {
  if (kind !== "date") return ([documents, time]) => (kind === "time" ? Date.parse(time) : documents);
  // The stretches of one date lie side by side within it, so the last is still the share now.
  const longest = histories.reduce((one, other) => (other.length > one.length ? other : one));
  return ([documents, time]) => {
    const sameDate = longest.filter((point) => point[1] === time).map((point) => point[0]);
    const rank = sameDate.indexOf(documents);
    return placeOfDate(time) + (rank < 0 ? 0 : DAY * ((rank + 0.5) / sameDate.length - 0.5));
  };
}

/** Fill a chart's heading, and draw topics' histories below it once the library has loaded. */
function showShares(id, topics) {
  const hasRanges = topics.some((topic) => recent(topic).length < topic.history.length);
  const ranges = hasRanges && choice("range", { recent: "Recent", whole: "From the start" });
  fill(`${id}-head`, element("h2", "", "Share of coverage"), ranges);
  const histories = topics.map((topic) => (state.range === "recent" ? recent(topic) : topic.history));
  byId(id).closest(".card").hidden = !histories.flat().length;
  if (!window.Chart || !histories.flat().length) return;

  const kind = axisKind(histories);
  const place = placer(histories, kind);
  const datasets = topics.map((topic, index) => {
    const colour = colourOf(topic) || "var(--accent)";
    return {
      label: topic.label.length > 40 ? `${topic.label.slice(0, 39)}…` : topic.label,
      topic: topic.id,
      data: histories[index].map((point) => ({ x: place(point), y: point[2], time: point[1] })),
      borderColor: resolved(colour),
      pointBackgroundColor: resolved(colour),
      backgroundColor: resolved(colour, 0.14),
      pointRadius: histories[index].length < 3 ? 3 : 0,
      fill: topics.length === 1,
    };
  });
  const places = datasets.flatMap(({ data }) => data.map(({ x }) => x));
  const [min, max] = [Math.min(...places), Math.max(...places)];
  const title = { display: true, text: "articles into the feed", color: resolved("var(--faint)") };
  const scales = {
    x: kind === "documents" ? horizontalAxis({ type: "linear", ...(max > min && { min, max }), title }) : timeAxis(min, max, kind === "date"),
    y: verticalAxis({ callback: (share) => `${Number((share * 100).toFixed(3))}%` }),
  };
  const callbacks = {
    title: ([{ raw }]) => (kind === "documents" ? `after ${counted(raw.x, "article")}` : when(raw.time)),
    label: ({ raw, dataset }) => ` ${percent(raw.y)}  ${dataset.label}`,
  };
  byId(id).dataset.axis = kind;
  draw(id, "line", datasets, scales, callbacks, [PERIOD_SHADE]);
}

/** Fade every line of a chart but one topic's; or none, if that topic is not on it. */
function highlight(id, topic) {
  const chart = window.Chart?.getChart(id);
  if (!chart) return;
  for (const line of chart.data.datasets) {
    const isDimmed = seriesOf.has(topic) && line.topic !== topic;
    line.borderColor = isDimmed ? line.backgroundColor : line.pointBackgroundColor;
  }
  chart.update();
}
