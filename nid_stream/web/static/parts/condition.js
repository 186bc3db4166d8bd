// Whether what the page shows can be trusted: the pill in the bar, and the alert below it.

const PROBLEMS_SHOWN = 5;

/** Return what is wrong with a run, with each failing source by name. */
function problemsOf(run) {
  const failing = (run?.running ? run.sources : []).filter(({ problem }) => problem);
  const named = failing.map(({ name, problem }) => (problem.includes(name) ? problem : `${name}: ${problem}`));
  const others = (run?.problems ?? []).filter((one) => !failing.some(({ problem }) => one.includes(problem)));
  return [...named, ...others];
}

/** Return the feed's condition, as a name and a tone. */
function condition({ run, fault }) {
  if (!source.live) return ["Report", ""];
  if (fault?.condition) return [fault.condition, "bad"];
  if (!run) return ["Not running", ""];
  if (!run.running) return ["Stopped", "bad"];
  if (!run.healthy) return ["Feed problem", "bad"];
  const failing = run.sources.filter(({ problem }) => problem).length;
  if (failing) return [`${counted(failing, "source")} failing`, "hot"];
  const hasEnded = run.sources.length && run.sources.every((one) => one.state === "finished");
  return hasEnded ? ["Feed ended", ""] : ["Live", "good"];
}

function showCondition() {
  const { run, fault, view } = state;
  const [name, tone] = condition(state);
  fill("pill", name);
  Object.assign(byId("pill"), { className: `pill ${tone}`, href: written(addressOf("feed")) });
  const outdated = fault && view ? " What you see may be out of date." : "";
  const problems = fault ? [fault.message + outdated] : problemsOf(run);
  const rest = problems.length - PROBLEMS_SHOWN;
  fill(
    "alert",
    problems.slice(0, PROBLEMS_SHOWN).map((problem) => feedText(problem, "clamp")),
    rest > 0 && inside(addressOf("feed"), "", `and ${count(rest)} more`),
    fault?.status === 401 && Object.assign(element("a", "", "Sign in again"), { href: "", id: "reload" }),
  );
  Object.assign(byId("alert"), { hidden: !problems.length, className: `alert ${tone === "hot" ? "hot" : "bad"}` });
}
