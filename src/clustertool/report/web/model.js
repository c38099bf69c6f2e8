// The trials and their settings, and what the reader has chosen of them. page.py writes the data.

const data = JSON.parse(byId("data").textContent);
const { columns, trials } = data;
const PALETTE = ["#1668c7", "#e8710a", "#17934f", "#8f4bc9", "#0aa3b5", "#c79a00", "#8c5a3c", "#44506b"];

columns.forEach((column, at) => (column.at = at));
const metrics = columns.filter((column) => column.kind === "metric");
const own = (key) => columns.find((column) => column.kind === "job" && column.key === key);
const settingParams = columns.filter((column) => column.kind === "param" && !data.over.includes(column.key));
// The name is a column only where jobs of several names meet, and then it tells them apart as a parameter does.
const params = [own("name") ?? [], columns.filter((column) => column.kind === "param")].flat();
const ranking = data.metric === null ? null : metrics[0];
const ranked = data.ranked.map((row) => trials[row]);

// `marked` is a trial or a setting.
const view = { metric: metrics[0], conditions: [], chosen: new Set(trials), marked: null };

// A cell is its text, or its text and its number.
const cellText = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const cellNumber = (cell) => (Array.isArray(cell) ? cell[1] : null);
const textOf = (trial, column) => cellText(trial.cells[column.at]);
const numberOf = (trial, column) => (column ? cellNumber(trial.cells[column.at]) : null);
const stateOf = (trial) => textOf(trial, own("state"));
const pairs = (trial, some) =>
  some.filter((one) => textOf(trial, one) !== "-").map((one) => `${one.name}=${textOf(trial, one)}`);

const isChosen = (trial) => view.chosen.has(trial);
const membersOf = (thing) => (thing.trials ?? [thing]).filter(isChosen);
const isMarked = (trial) => view.marked !== null && [trial, trial.setting].includes(view.marked);
const nobody = () => (data.where.length || view.conditions.length ? "No trial that meets the conditions" : "No trial");

function spread(values) {
  const mean = values.length ? values.reduce((sum, value) => sum + value / values.length, 0) : null;
  const squares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  const std = values.every((value) => value === values[0]) ? 0 : Math.sqrt(squares / (values.length - 1));
  return { mean, std: values.length > 1 && Number.isFinite(std) ? std : null };
}

// Over the chosen trials, except that no choice hides a diverged one.
function figures(setting, column) {
  const members = membersOf(setting), valued = members.filter((trial) => numberOf(trial, column) !== null);
  return {
    ...spread(valued.map((trial) => numberOf(trial, column))),
    count: valued.length,
    diverged: setting.diverged,
    missing: members.length - valued.length,
    unfinished: valued.filter((trial) => stateOf(trial) !== "succeeded").length,
  };
}

function meanText({ mean, std }) {
  return mean === null ? "-" : short(mean, 4) + (std === null ? "" : ` \u00b1 ${short(std, 2)}`);
}

// Those with a chosen trial, in the order of sheet.py.
function bestSettings() {
  const sign = data.goal === "maximize" ? -1 : 1;
  const keyed = settings.filter((setting) => membersOf(setting).length).map((setting) => {
    const { mean, diverged, unfinished } = figures(setting, ranking);
    return { setting, tier: 4 * (mean === null) + 2 * (diverged > 0) + (unfinished > 0), score: sign * mean };
  });
  return keyed.sort((a, b) => a.tier - b.tier || a.score - b.score).map(({ setting }) => setting);
}

// A setting is a group of trials that differ only in the parameters of --group-over.
const settings = data.groups.map(({ rows, diverged }) => {
  const members = rows.map((row) => trials[row]);
  const setting = { trials: members, diverged, name: pairs(members[0], settingParams).join(", ") || "all trials" };
  for (const trial of members) trial.setting = setting;
  return setting;
});

// Colours go by the rank among all, so that no choice changes them.
const colorAt = (place) => PALETTE[place] ?? `hsl(${Math.round(place * 137.5) % 360}, 60%, ${32 + (place % 3) * 11}%)`;
bestSettings().forEach((setting, place) => (setting.color = colorAt(place)));
ranked.forEach((trial, place) => {
  trial.color = trial.setting?.color ?? colorAt(settings.length + place);
  trial.diverged = textOf(trial, own("diverged")) === "True";
  trial.name = pairs(trial, params).join(", ");
});

// The steps `x` and the values `y`, which packing.py packed. A value that is not finite is null, which leaves a gap.
function curveOf(trial) {
  const [steps, packed] = data.curves[trial.id]?.[view.metric?.at] ?? [];
  if (!packed) return null;
  const values = new Float32Array(Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0)).buffer);
  return { x: data.steps[steps], y: Array.from(values, (value) => (Number.isFinite(value) ? value : null)) };
}
