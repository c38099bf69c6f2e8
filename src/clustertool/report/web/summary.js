// What was run, how it went, and why trials failed.

function showHeader() {
  byId("name").textContent = cut(data.name, 120);
  const part = data.where.length ? `${digits(trials.length)} of ` : "";
  const where = data.where.length ? `, where ${data.where.join(" and ")}` : "";
  const facts = [part + count(data.total, "trial") + where, data.direction, `${data.summary} values`, data.made];
  byId("about").textContent = plain(facts.filter(Boolean).join(" \u00b7 "));
  const alike = new Map();
  for (const { id, name, ...origin } of data.runs) {
    const key = JSON.stringify(origin);
    alike.set(key, [...(alike.get(key) ?? []), data.runs.length > 1 ? `${name} (${id})` : id]);
  }
  for (const [key, names] of alike) {
    const line = add(byId("runs"), "p", "", "run"), { description, project, env } = JSON.parse(key);
    add(line, "b", cut(names.join(", "), 200));
    if (description) add(line, "span", description);
    if (project) add(line, "span", `project ${project}`, "quiet");
    if (env?.length) add(line, "span", `--env ${env.join(", ")}`, "quiet");
  }
  for (const note of data.notes) add(byId("notes"), "div", note, "note");
  const constant = data.constant.map(([name, value]) => `${name} = ${value}`).join(", ");
  byId("constant").textContent = plain(constant && `The same in all: ${constant}`);
}

function addTile(kind, value, text, detail = "") {
  const box = add(byId("tiles"), "div", "", `tile ${kind}`);
  add(box, "b", value);
  add(box, "span", text);
  add(box, "p", cut(detail, 120));
}

function addBestTrial(best) {
  const trial = ranked.find((one) => one.place && isChosen(one));
  if (trial) addTile("best", textOf(trial, ranking), `${best} ${ranking.name}, by ${trial.id}`, trial.name);
}

function addBestSetting(best) {
  const all = bestSettings(), setting = all.find((one) => !one.diverged), found = setting && figures(setting, ranking);
  if (found?.count) {
    const over = count(found.count, "trial") + (found.unfinished ? `, ${found.unfinished} unfinished` : "");
    addTile("best", meanText(found), `${best} setting: mean ${ranking.name} of ${over}`, setting.name);
  } else if (all.some((one) => one.diverged)) {
    addTile("best", "none", `${best} setting: each has a trial that diverged, or no value`);
  }
}

function showTiles() {
  byId("tiles").replaceChildren();
  const best = view.conditions.length ? "best chosen" : "best";
  if (data.goal && trials.length > 1) (settings.length ? addBestSetting : addBestTrial)(best);
  const states = ranked.map(stateOf), diverged = trials.filter((trial) => trial.diverged).length;
  for (const state of new Set(states)) addTile(state, digits(states.filter((one) => one === state).length), state);
  if (diverged) addTile("diverged", digits(diverged), "diverged");
}

function showFailures() {
  if (!data.failures.length) add(byId("failures"), "p", `${nobody()} has failed.`, "quiet");
  for (const failure of data.failures) {
    const box = add(byId("failures"), "div", "", "failure");
    add(box, "h3", `${failure.cause ?? "unknown"} \u00b7 ${count(failure.jobs.length, "trial")}`);
    add(box, "p", failure.summary);
    const place = (one) => (one.line === null ? one.source : `${one.source}:${one.line}`);
    const lines = failure.evidence.map((one) => plain(`${place(one)}: ${one.text}`));
    if (lines.length) add(box, "pre").textContent = lines.join("\n");
    if (failure.fix) add(box, "p", `Fix: ${failure.fix}`);
    const details = add(box, "details");
    add(details, "summary", "Which trials");
    add(details, "p", failure.jobs.join(", "));
  }
}
