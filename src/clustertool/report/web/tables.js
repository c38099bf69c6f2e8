// The tables of trials and of settings.

const ROWS_AT_ONCE = 200, METRICS_IN_TABLE = 8;

function compare(a, b, sign) {
  const kind = (cell) => (Array.isArray(cell) ? 0 : ["-", "nan"].includes(cell) ? 2 : 1);
  if (kind(a) !== kind(b)) return kind(a) - kind(b);
  return sign * (kind(a) ? a.localeCompare(b, "en", { numeric: true }) : a[1] - b[1]);
}

// A row has `cells`, and the `thing` that it marks. `keys` tell the columns apart, so that a sort outlasts a choice.
class Table {
  constructor(parent, decorate) {
    const element = add(parent, "table");
    Object.assign(this, { decorate, order: null, most: ROWS_AT_ONCE });
    this.head = add(add(element, "thead"), "tr");
    this.body = add(element, "tbody");
    this.more = add(parent, "button");
    this.more.onclick = () => {
      this.most += ROWS_AT_ONCE;
      this.fill();
    };
  }

  show(keys, rows) {
    Object.assign(this, { keys, rows });
    this.kinds = keys.map((_, at) => (rows.some((row) => Array.isArray(row.cells[at])) ? "number" : ""));
    this.head.replaceChildren();
    keys.forEach((key, at) => {
      const cell = add(this.head, "th", "", this.kinds[at]);
      add(cell, "button", key.name).title = plain(key.name);
      cell.onclick = () => {
        this.order = { key, sign: this.order?.key === key ? -this.order.sign : 1 };
        this.fill();
      };
    });
    this.fill();
  }

  fill() {
    const by = this.keys.indexOf(this.order?.key), rows = [...this.rows];
    if (by >= 0) rows.sort((a, b) => compare(a.cells[by], b.cells[by], this.order.sign));
    [...this.head.cells].forEach((cell, at) => {
      cell.ariaSort = at !== by ? null : this.order.sign > 0 ? "ascending" : "descending";
    });
    this.body.replaceChildren();
    for (const { thing, cells } of rows.slice(0, this.most)) {
      const line = Object.assign(add(this.body, "tr"), { thing, onclick: () => steady(line, () => mark(thing)) });
      cells.forEach((cell, at) => {
        const box = add(line, "td", "", this.kinds[at]), text = plain(cellText(cell));
        (at ? box : add(box, "button")).textContent = text;
        if (text.length > 20) box.title = text;
      });
      this.decorate(line, thing);
    }
    rove(this.body);
    this.more.hidden = rows.length <= this.most;
    this.more.textContent = `Show more of the ${digits(rows.length)}`;
    this.showMark();
  }

  showMark() {
    for (const line of this.body.rows) {
      line.classList.toggle("marked", isMarked(line.thing));
      line.querySelector("button").ariaPressed = line.thing === view.marked;
    }
  }
}

const trialTable = new Table(byId("trials"), (line, trial) => {
  line.cells[1].className = stateOf(trial);
  if (trial.diverged) add(line.cells[1], "span", "diverged", "badge");
});

function showTrials() {
  const first = [own("id"), own("state"), ranking, view.metric, ...params, ...metrics.slice(0, METRICS_IN_TABLE)];
  const asked = view.conditions.map(({ column }) => column).filter((column) => column !== own("diverged"));
  const keys = [...new Set([...first, ...asked, own("host"), own("seconds")])].filter(Boolean);
  const row = (trial) => ({ thing: trial, cells: keys.map((column) => trial.cells[column.at]) });
  trialTable.show(keys, trials.filter(isChosen).map(row));
}

const FIGURES = ["mean", "std", "count", "diverged", "missing", "unfinished"].map((name) => ({ name }));

const settingTable = new Table(byId("groups"), (line, setting) => {
  addSwatch(line.cells[0], setting.color);
  if (setting.diverged) add(line.cells[0], "span", "diverged", "badge");
});

function showSettings() {
  byId("groups-section").hidden = !data.over.length;
  const by = ranking && view.metric !== ranking ? `, ranked by ${ranking.name}` : "";
  byId("groups-title").textContent = plain(`${view.metric?.name ?? "Groups"} over ${data.over.join(" and ")}${by}`);
  const shown = data.is_sorted ? settings.filter((setting) => membersOf(setting).length) : bestSettings();
  const found = shown.map((setting) => figures(setting, view.metric));
  const apart = FIGURES.slice(3).filter(({ name }) => found.some((one) => one[name]));
  const keys = [...FIGURES.slice(0, 2), ...settingParams, FIGURES[2], ...apart];
  const figure = (value, key) => (value === null ? "-" : [short(value, key.name === "std" ? 3 : 6), value]);
  const cell = (setting, at, key) => (key.kind ? setting.trials[0].cells[key.at] : figure(found[at][key.name], key));
  settingTable.show(keys, shown.map((thing, at) => ({ thing, cells: keys.map((key) => cell(thing, at, key)) })));
}
