// The learning curves of the chosen trials, or their settings' means, and the legend.

const GREY = "#aab3c0", HALO = "#ffc2d9", DIVERGENT = "#b4470b", IN_COLOR = 8, MEAN_POINTS = 500;
const CONFIG = { responsive: true, displaylogo: false, modeBarButtons: [["toImage"]], showTips: false };
const plot = byId("curves");
let zoom = {}; // The ranges that the reader has set, by axis.

// Null where the curve is not finite, and undefined beyond its ends, unless it ended so.
function valueAt({ x, y }, step) {
  const at = x.findIndex((one) => one >= step);
  if (x[at] === step) return y[at];
  if (at < 1) return at < 0 && y.at(-1) === null ? null : undefined;
  if (y[at] === null || y[at - 1] === null) return null;
  return y[at - 1] + ((y[at] - y[at - 1]) * (step - x[at - 1])) / (x[at] - x[at - 1]);
}

// Trials need not report at the same steps. Each counts from its first step to its last, and its NaN is the mean's.
function meanCurve(setting) {
  const curves = membersOf(setting).map(curveOf).filter(Boolean);
  const steps = [...new Set(curves.flatMap((curve) => curve.x))].sort((a, b) => a - b);
  const x = steps.filter((_, at) => !at || (steps.length - 1 - at) % Math.ceil(steps.length / MEAN_POINTS) === 0);
  const values = x.map((step) => curves.map((curve) => valueAt(curve, step)).filter((value) => value !== undefined));
  const spreads = values.map((some) => spread(some.includes(null) ? [] : some));
  const y = spreads.map((one) => one.mean), std = spreads.map((one) => one.std ?? 0);
  return x.length ? { x, y, std, counts: values.map((some) => some.length) } : null;
}

function hoverText(thing) {
  const lines = thing.trials ? pairs(thing.trials[0], settingParams) : pairs(thing, params);
  const head = thing.trials ? "<b>mean</b>" : `<b>${label(thing.id)}</b> ${stateOf(thing)}`;
  return [head + (thing.diverged ? ", diverged" : ""), ...lines.slice(0, 12).map((line) => label(cut(line, 48)))].join("<br>");
}

// Many curves share a trace, with gaps between them, since a thousand traces take seconds to draw.
function trace(curves, style) {
  const x = [], y = [], text = [], customdata = [];
  for (const curve of curves) {
    const about = hoverText(curve.thing);
    for (let at = 0; at <= curve.x.length; at++) {
      x.push(curve.x[at] ?? null);
      y.push(curve.y[at] ?? null);
      text.push(curve.std?.[at] ? `${about}<br>std ${short(curve.std[at], 3)} over ${curve.counts[at]} trials` : about);
      customdata.push(curve.key);
    }
  }
  return { type: "scatter", hoverinfo: "x+y+text", x, y, text, customdata, ...style };
}

function pointsOf({ thing, key, x, y }, keeps) {
  return { thing, key, x: x.filter((_, at) => keeps(at)), y: y.filter((_, at) => keeps(at)) };
}

// A point with no neighbour would have no line, so it gets a dot.
function strokes(curves, color, width, more = {}) {
  const line = { color, width, dash: curves.every(({ thing }) => thing.diverged) ? "dot" : "solid" };
  const isLone = ({ y }, at) => y[at] !== null && (y[at - 1] ?? y[at + 1] ?? null) === null;
  const dots = curves.map((curve) => pointsOf(curve, (at) => isLone(curve, at))).filter(({ x }) => x.length);
  return [
    ...(curves.length ? [trace(curves, { mode: "lines", line, ...more })] : []),
    ...(dots.length ? [trace(dots, { mode: "markers", marker: { color, size: 4 + width }, ...more })] : []),
  ];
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

// A cross where each curve that diverged had its last finite value.
function crosses(curves) {
  const ends = curves.filter(({ thing, y }) => thing.diverged && y.at(-1) === null).map((curve) => {
    const last = curve.y.findLastIndex((value) => value !== null);
    return pointsOf(curve, (at) => at === last);
  });
  return trace(ends, { mode: "markers", marker: { color: DIVERGENT, symbol: "x", size: 8 } });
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

function layoutFor(curves, isLog) {
  const font = { family: "system-ui, sans-serif", size: 12, color: "#44506b" };
  const grid = { gridcolor: "#edf0f3", zeroline: false, automargin: true };
  const within = (range) => (range ? { range: [...range] } : { autorange: true });
  const scale = { type: isLog ? "log" : "linear", exponentformat: "e", minorloglabels: "complete" };
  return {
    font, showlegend: false, hovermode: "closest", margin: { l: 36, r: 8, t: 8, b: 40 },
    hoverlabel: { bgcolor: "#fff", bordercolor: GREY, font, align: "left" },
    xaxis: { ...grid, title: { text: "step" }, ...within(zoom.xaxis) },
    yaxis: { ...grid, ...scale, hoverformat: ".6~g", ...within(zoom.yaxis ?? sensibleRange(curves, isLog)) },
  };
}

function withCurves(things) {
  return things.map((thing) => ({ thing, ...(thing.trials ? meanCurve(thing) : curveOf(thing)) })).filter(({ x }) => x);
}

function showCurves() {
  const areMeans = settings.length > 0 && byId("means").checked, isLog = byId("log").checked;
  const shown = withCurves(areMeans ? bestSettings() : ranked.filter(isChosen));
  const marked = withCurves(!view.marked ? [] : areMeans ? [view.marked] : membersOf(view.marked));
  const seeds = withCurves(areMeans && view.marked?.trials ? membersOf(view.marked) : []);
  const all = [...shown, ...marked, ...seeds], best = shown.slice(0, IN_COLOR), rest = shown.slice(IN_COLOR);
  const whole = rest.filter(({ thing }) => !thing.diverged), diverged = rest.filter(({ thing }) => thing.diverged);
  const name = view.metric?.name, noun = areMeans ? "setting" : "trial";
  byId("curves-title").textContent = plain(name ? `Curves of ${name}` : "Curves");
  byId("no-curves").textContent = plain(shown.length ? "" : `${nobody()} has a curve of ${name ?? "any metric"}.`);
  plot.hidden = !shown.length;
  showLegend([...best, ...marked], [[whole, `other ${noun}`, GREY], [diverged, `diverged ${noun}`, DIVERGENT]]);
  if (!shown.length) return;
  all.forEach((curve, key) => (curve.key = key));
  const floor = isLog ? extent(shown, true)[0] / 2 : -Infinity, isCrowd = rest.length > 200;
  const faint = { opacity: isCrowd ? 0.35 : 0.6 };
  const colored = (width) => (curve) => strokes([curve], curve.thing.color, width, { name: label(curve.thing.name) });
  const banded = [...best, ...marked].filter(({ thing, std }) => std && !thing.diverged);
  const traces = [
    strokes(whole, GREY, isCrowd ? 0.5 : 1, faint),
    strokes(diverged, DIVERGENT, 1, faint),
    banded.map((curve) => band(curve, curve.thing.color, floor)),
    [...best].reverse().flatMap(colored(2)),
    strokes(marked, HALO, 10, { hoverinfo: "skip", line: { color: HALO, width: 10 } }),
    seeds.flatMap(colored(1)),
    marked.flatMap(colored(3.5)),
    crosses(all),
  ].flat();
  const isNew = !plot.data;
  plot.things = all.map(({ thing }) => thing);
  Plotly.react(plot, traces, layoutFor(all, isLog), CONFIG);
  if (isNew) listenToPlot();
}

// A button for each curve in colour, and a count for each crowd of others.
function showLegend(curves, crowds) {
  const legend = byId("legend"), focused = legend.contains(document.activeElement) && document.activeElement.thing;
  legend.replaceChildren();
  for (const thing of new Set(curves.map((curve) => curve.thing))) {
    const button = Object.assign(add(legend, "button"), { thing, onclick: () => mark(thing) });
    add(button, "b", thing.trials ? meanText(figures(thing, view.metric)) : textOf(thing, view.metric));
    add(button, "span", ` ${cut(thing.name, 120)} `);
    add(button, "span", thing.id, "quiet");
    if (thing.diverged) add(button, "span", "diverged", "badge");
    addSwatch(button, thing.color);
    button.ariaPressed = isMarked(thing);
    if (thing === focused) button.focus();
  }
  for (const [crowd, noun, color] of crowds) {
    if (crowd.length) addSwatch(add(legend, "span", count(crowd.length, noun), "quiet"), color);
  }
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
    const moved = Object.keys(change).filter((key) => key.includes("axis.range")).map((key) => key.split(".")[0]);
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
  const withhold = (event) => byId("finger").checked || event.stopPropagation();
  plot.addEventListener("touchstart", withhold, { capture: true, passive: true });
}
