// What the charts share: colours, a time axis, and drawing with Chart.js.

/** Return a CSS colour as a canvas needs it, under the present theme. */
function resolved(colour, opacity = 1) {
  const probe = document.body.appendChild(element("span"));
  probe.style.color = colour;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red}, ${green}, ${blue}, ${opacity})`;
}

/** The library's axis is in the reader's zone, so a date is drawn at its midnight in that zone. */
const placeOfDate = (date) => Date.parse(`${dayOf(date)}T00:00`);

/** Return the date whose place is nearest. */
function dateAtPlace(place) {
  const date = new Date(place + DAY / 2);
  return dayOf(Date.UTC(date.getFullYear(), date.getMonth(), date.getDate()));
}

function horizontalAxis(options) {
  const color = resolved("var(--faint)");
  const ticks = { color, maxRotation: 0, autoSkipPadding: 28, precision: 0, includeBounds: false, ...options.ticks };
  return { grid: { display: false }, border: { color: resolved("var(--line)") }, ...options, ticks };
}

/** Return an axis between two places. Left to itself, the library gives a phone a single label. */
function timeAxis(min, max, byDate) {
  const leastDays = { year: 4 * 365, month: 180, day: byDate ? 0 : 4, hour: 1 / 6, minute: 1 / 360, second: 0 };
  const unit = Object.keys(leastDays).find((name) => max - min >= DAY * leastDays[name]);
  const displayFormats = { second: "HH:mm:ss", minute: "HH:mm", hour: "HH:mm", day: "d MMM" };
  const ticks = { major: { enabled: unit !== "day" } };
  return horizontalAxis({ type: "time", ...(max > min && { min, max }), time: { displayFormats, unit }, ticks });
}

function verticalAxis(ticks) {
  return {
    beginAtZero: true,
    grid: { color: resolved("var(--line)"), drawTicks: false },
    border: { display: false },
    ticks: { color: resolved("var(--faint)"), maxTicksLimit: 5, padding: 8, ...ticks },
  };
}

/** Draw on a canvas, and return its chart. `callbacks` write the tooltip. */
function draw(id, type, datasets, scales, callbacks, plugins = []) {
  const tooltip = { callbacks, usePointStyle: true, padding: 10, itemSort: (a, b) => b.parsed.y - a.parsed.y };
  const options = {
    animation: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", axis: "x", intersect: false },
    elements: { line: { borderWidth: 2, cubicInterpolationMode: "monotone" } },
    scales,
    plugins: { legend: { display: false }, tooltip },
  };
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const chart = Chart.getChart(id) ?? new Chart(byId(id), { type, options, plugins });
  Object.assign(chart, { data: { datasets }, options }).update();
  return chart;
}
