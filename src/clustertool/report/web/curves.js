// The learning curves of the chosen trials, or their settings' means, and the legend.

const GREY = "#aab3c0", MARK = "#e0246f", DIVERGENT = "#b4470b", IN_COLOR = 8, MEAN_POINTS = 500;
const plot = byId("curves");
let zoom = {}; // The ranges that the reader has set, by axis.

function valueAt({ x, y }, step) {
  const at = x.findIndex((one) => one >= step);
  if (x[at] === step) return y[at];
  if (at < 1 || y[at] === null || y[at - 1] === null) return null;
  return y[at - 1] + ((y[at] - y[at - 1]) * (step - x[at - 1])) / (x[at] - x[at - 1]);
}

// Trials need not report at the same steps. Each counts from its first step to its last.
function meanCurve(setting) {
  const curves = membersOf(setting).map(curveOf).filter(Boolean);
  const steps = [...new Set(curves.flatMap((curve) => curve.x))].sort((a, b) => a - b);
  const x = steps.filter((_, at) => !at || (steps.length - 1 - at) % Math.ceil(steps.length / MEAN_POINTS) === 0);
  const values = x.map((step) => curves.map((curve) => valueAt(curve, step)).filter((value) => value !== null));
  const spreads = values.map(spread);
  const notes = spreads.map((one, at) => `<br>${meanText(one)} over ${count(values[at].length, "trial")}`);
  return x.length ? { x, y: spreads.map(({ mean }) => mean), std: spreads.map(({ std }) => std ?? 0), notes } : null;
}

function hoverText(thing) {
  const lines = thing.trials ? pairs(thing.trials[0], settingParams) : pairs(thing, params);
  const head = thing.trials ? "<b>mean</b>" : `<b>${label(thing.id)}</b> ${stateOf(thing)}`;
  return [head + (thing.diverged ? ", diverged" : ""), ...lines.slice(0, 12).map(label)].join("<br>");
}

// Many curves share a trace, with gaps between them, since a thousand traces take seconds to draw.
function trace(curves, color, width, more = {}) {
  const x = [], y = [], text = [], customdata = [], size = [];
  for (const curve of curves) {
    const about = hoverText(curve.thing);
    for (let at = 0; at <= curve.x.length; at++) {
      const isAlone = (curve.y[at - 1] ?? curve.y[at + 1] ?? null) === null;
      x.push(curve.x[at] ?? null);
      y.push(curve.y[at] ?? null);
      text.push(about + (curve.notes?.[at] ?? ""));
      customdata.push(curve.key);
      size.push(y.at(-1) !== null && (isAlone || (curves.length === 1 && curve.x.length < 15)) ? 5 : 0);
    }
  }
  const line = { color, width, dash: curves.length === 1 && curves[0].thing.diverged ? "dot" : "solid" };
  const style = { mode: size.includes(5) ? "lines+markers" : "lines", line, marker: { color, size, opacity: 1, line: { width: 0 } } };
  return { type: "scatter", hoverinfo: "x+y+text", x, y, text, customdata, ...style, ...more };
}

// On a log scale, a band that reaches zero ends at `floor`.
function band({ x, y, std }, color, floor) {
  const places = [...x.keys()].filter((at) => y[at] !== null), back = [...places].reverse();
  return {
    type: "scatter", mode: "none", fill: "toself", fillcolor: color, opacity: 0.18, hoverinfo: "skip",
    x: [...places, ...back].map((at) => x[at]),
    y: [...places.map((at) => y[at] + std[at]), ...back.map((at) => Math.max(floor, y[at] - std[at]))],
  };
}

// A cross where each diverged trial had its last finite value.
function crosses(curves) {
  const ends = curves.filter(({ thing, y }) => !thing.trials && thing.diverged && y.at(-1) === null).map((curve) => {
    const at = curve.y.findLastIndex((value) => value !== null);
    return { ...curve, x: [curve.x[at]], y: [curve.y[at]] };
  });
  return trace(ends, DIVERGENT, 0, { mode: "markers", marker: { color: DIVERGENT, symbol: "x", size: 8 } });
}

function extent(curves, isLog) {
  let low = Infinity, high = -Infinity;
  for (const value of curves.flatMap((curve) => curve.y)) {
    if (value !== null && (value > 0 || !isLog)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return [low, high];
}

// A curve that explodes must not flatten the others.
function sensibleRange(curves, isLog) {
  const whole = extent(curves.filter(({ thing }) => !thing.diverged), isLog), all = extent(curves, isLog);
  const [low, high, lowest, highest] = [...whole, ...all].map((value) => (isLog ? Math.log10(value) : value));
  const span = high - low;
  if (!(span > 0 && highest - lowest > 2 * span)) return null;
  return [Math.max(lowest, low - span / 4) - span / 20, Math.min(highest, high + span / 4) + span / 20];
}

function showCurves() {
  const areMeans = settings.length > 0 && byId("means").checked, isLog = byId("log").checked;
  const withCurves = (things) =>
    things.map((thing) => ({ thing, ...(thing.trials ? meanCurve(thing) : curveOf(thing)) })).filter(({ x }) => x);
  const shown = withCurves(areMeans ? bestSettings() : ranked.filter(isChosen));
  const marked = withCurves(!view.marked ? [] : areMeans ? [view.marked] : membersOf(view.marked));
  const seeds = withCurves(areMeans && view.marked?.trials ? membersOf(view.marked) : []);
  const all = [...shown, ...marked, ...seeds], best = shown.slice(0, IN_COLOR), rest = shown.slice(IN_COLOR);
  all.forEach((curve, key) => (curve.key = key));
  const name = view.metric?.name;
  byId("curves-title").textContent = plain(name ? `Curves of ${name}` : "Curves");
  byId("no-curves").textContent = plain(shown.length ? "" : `${nobody()} has a curve of ${name ?? "any metric"}.`);
  plot.hidden = !shown.length;
  showLegend([...best, ...marked].map(({ thing }) => thing), rest.length, areMeans ? "setting" : "trial");
  if (!shown.length) return;
  const floor = isLog ? extent(shown, true)[0] / 2 : -Infinity;
  const banded = new Map([...best, ...marked].filter(({ std }) => std).map((curve) => [curve.thing, curve]));
  const traces = [
    trace(rest, GREY, rest.length > 200 ? 0.5 : 1, { opacity: rest.length > 200 ? 0.35 : 0.6 }),
    ...[...banded.values()].map((curve) => band(curve, curve.thing.color, floor)),
    ...best.map((curve) => trace([curve], curve.thing.color, 2, { name: label(curve.thing.id ?? curve.thing.name) })).reverse(),
    trace(seeds, MARK, 0.8),
    ...marked.map((curve) => trace([curve], MARK, 3.5)),
    crosses(all),
  ];
  const font = { family: "system-ui, sans-serif", size: 12, color: "#44506b" };
  const grid = { gridcolor: "#edf0f3", zeroline: false, automargin: true };
  const within = (range) => (range ? { range: [...range] } : { autorange: true });
  const scale = { type: isLog ? "log" : "linear", exponentformat: "e", minorloglabels: "complete", hoverformat: ".6~g" };
  const layout = {
    font, showlegend: false, hovermode: "closest", margin: { l: 36, r: 8, t: 8, b: 40 },
    hoverlabel: { bgcolor: "#fff", bordercolor: GREY, font, align: "left" },
    xaxis: { ...grid, title: { text: "step" }, ...within(zoom.xaxis) },
    yaxis: { ...grid, ...scale, ...within(zoom.yaxis ?? sensibleRange(all, isLog)) },
  };
  const isNew = !plot.data;
  plot.things = all.map(({ thing }) => thing);
  Plotly.react(plot, traces, layout, { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]], showTips: false });
  if (isNew) listenToPlot();
}

function showLegend(things, others, noun) {
  const legend = byId("legend"), focused = legend.contains(document.activeElement) && document.activeElement.thing;
  legend.replaceChildren();
  for (const thing of new Set(things)) {
    const button = Object.assign(add(legend, "button"), { thing, onclick: () => mark(thing) });
    add(button, "b", thing.trials ? meanText(figures(thing, view.metric)) : textOf(thing, view.metric));
    add(button, "span", ` ${cut(thing.name, 120)} `);
    add(button, "span", thing.id, "quiet");
    if (thing.diverged) add(button, "span", "diverged", "badge");
    addSwatch(button, thing.color);
    button.ariaPressed = isMarked(thing);
    if (thing === focused) button.focus();
  }
  if (others) addSwatch(add(legend, "span", count(others, `other ${noun}`), "quiet"), GREY);
}

function setZoom(ranges) {
  zoom = ranges;
  byId("unzoom").hidden = !zoom.xaxis && !zoom.yaxis;
}

// Plotly is still busy with the pointer when it tells of it, so drawing waits.
function listenToPlot() {
  plot.on("plotly_click", ({ points }) => setTimeout(mark, 0, plot.things[points[0].customdata]));
  plot.on("plotly_doubleclick", () => setTimeout(byId("unzoom").onclick));
  plot.on("plotly_relayout", (change) => {
    const moved = ["xaxis", "yaxis"].filter((axis) => Object.keys(change).some((key) => key.startsWith(`${axis}.range`)));
    setZoom({ ...zoom, ...Object.fromEntries(moved.map((axis) => [axis, [...plot.layout[axis].range]])) });
  });
}

// For a metric that has just been chosen.
function rescaleCurves() {
  const [low, high] = extent(ranked.filter((trial) => !trial.diverged).map(curveOf).filter(Boolean), false);
  const isScore = view.metric === ranking && data.goal === "maximize";
  byId("log").checked = !isScore && low > 0 && high > 30 * low;
  setZoom({ xaxis: zoom.xaxis });
}

function setUpCurves() {
  const redraw = (ranges) => {
    setZoom(ranges);
    showCurves();
  };
  byId("means").parentElement.hidden = !settings.length;
  byId("means").onchange = showCurves;
  byId("log").onchange = () => redraw({ xaxis: zoom.xaxis });
  byId("unzoom").onclick = () => redraw({});
  // Plotly takes every touch that it hears of for a drag, and then the page cannot scroll.
  plot.addEventListener("touchstart", (event) => byId("finger").checked || event.stopPropagation(), { capture: true, passive: true });
}
