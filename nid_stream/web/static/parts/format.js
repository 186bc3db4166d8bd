// Numbers and times, as the reader's language writes them.

const DAY = 86_400_000;
const WHOLE = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const DATE_PARTS = { day: "numeric", month: "short", year: "numeric" };
const DATES = new Intl.DateTimeFormat(undefined, { ...DATE_PARTS, timeZone: "UTC" });
const MOMENTS = new Intl.DateTimeFormat(undefined, { ...DATE_PARTS, hour: "numeric", minute: "2-digit" });

const count = (number) => WHOLE.format(number);
const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
const percent = (share) => `${(share * 100).toFixed(share < 0.001 && share > 0 ? 2 : 1)}%`;

/** A date without a time arrives as midnight UTC. */
const isBareDate = (time) => new Date(time) % DAY === 0;
const dayOf = (time) => new Date(time).toISOString().slice(0, 10);

/** Write a time in the reader's zone. A bare date stays that date in every zone. */
const when = (time) => (isBareDate(time) ? DATES : MOMENTS).format(new Date(time));

const dateRange = (first, last) => DATES.formatRange(new Date(first), new Date(last));

function ago(milliseconds) {
  const unit = [[DAY, "day"], [3_600_000, "hour"], [60_000, "minute"]].find(([length]) => milliseconds >= length);
  return unit ? `${counted(Math.floor(milliseconds / unit[0]), unit[1])} ago` : "just now";
}

/** Return the clock's time or, for old or replayed news, that of its latest article. */
function presentTime() {
  const latest = Date.parse(state.view.overview.time);
  return Date.now() - latest > 2 * DAY ? latest : Date.now();
}

/** Say how long ago something happened, or else when, in a chosen period and in a report. */
function age(time) {
  if (state.view.overview.period || !source.live) return when(time);
  const elapsed = presentTime() - Date.parse(time);
  return isBareDate(time) && elapsed < 2 * DAY ? (elapsed < DAY ? "today" : "yesterday") : ago(elapsed);
}

/** Name the days that a list covers: the chosen period, or so many of the latest, or all. */
function covered(days) {
  const { period, time } = state.view.overview;
  if (period) return dateRange(...period);
  return days ? `${time ? "Last" : "Read in the last"} ${days} days` : "Whole archive";
}
