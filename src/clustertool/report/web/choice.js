// The controls: which metric is shown, which trials are chosen, and what is marked.

function choose(conditions) {
  view.conditions = conditions;
  view.chosen = new Set(trials.filter((trial) => conditions.every((condition) => meets(trial, condition))));
  if (view.marked && !membersOf(view.marked).length) view.marked = null;
  byId("slip").textContent = "";
  showChoice();
}

function chooseOn(column, conditions) {
  const others = view.conditions.filter((one) => one.column !== column);
  steady(byId("parallel"), () => choose([...others, ...conditions]));
}

function mark(thing) {
  view.marked = thing === view.marked ? null : thing;
  showMark();
}

// A typed condition takes the place of those on its column that it could contradict.
function replaces(fresh, old) {
  const signs = [fresh.sign, old.sign];
  if (fresh.column !== old.column) return false;
  if (signs.includes("=")) return true;
  if (signs.includes("!=")) return written(fresh) === written(old);
  const [low, high] = fresh.sign[0] === ">" ? [fresh, old] : [old, fresh];
  return fresh.sign[0] === old.sign[0] || Number(low.wanted[0]) >= Number(high.wanted[0]);
}

function chooseTyped(event) {
  event.preventDefault();
  try {
    const typed = readConditions(byId("where").value);
    choose([...view.conditions.filter((old) => !typed.some((fresh) => replaces(fresh, old))), ...typed]);
    byId("where").value = "";
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    byId("slip").textContent = plain(error.message);
  }
}

function showConditions() {
  const { conditions, chosen } = view, all = count(trials.length, "trial");
  const status = conditions.length ? `${digits(chosen.size)} of ${all} chosen` : `Showing ${all}`;
  byId("chosen").textContent = status;
  byId("echo").textContent = plain(conditions.length ? `${status}: ${conditions.map(written).join(" and ")}` : "");
  byId("reset").hidden = !conditions.length;
  byId("conditions").replaceChildren();
  for (const condition of conditions) {
    const button = add(add(byId("conditions"), "span", written(condition), "condition"), "button", "\u00d7");
    button.type = "button";
    button.ariaLabel = plain(`Drop ${written(condition)}`);
    button.onclick = (event) => drop(event, conditions.filter((other) => other !== condition));
  }
}

// The button that was pressed goes away, so the keyboard needs another place. A finger's would open its keyboard.
function drop(event, kept) {
  choose(kept);
  if (!event.detail) byId("where").focus();
}

function setUpControls() {
  for (const column of metrics) add(byId("metric"), "option", column.name);
  byId("metric").parentElement.hidden = !metrics.length;
  byId("metric").onchange = () => {
    view.metric = metrics[byId("metric").selectedIndex];
    showMetric();
  };
  const example = [...pairs(ranked[0] ?? {}, trials.length ? params.slice(0, 1) : []), "seconds<60"];
  byId("where").placeholder = cut(`such as ${example.join(" and ")}`, 80);
  byId("controls").onsubmit = chooseTyped;
  byId("reset").onclick = (event) => drop(event, []);
}
