// Parallel coordinates, with a button for each label. Plotly's own need WebGL, and take neither keys nor taps.

const SHADES = ["#0b2a6b", "#16509e", "#1f78b4", "#2f9fb8", "#55bdb3", "#8bd0ab", "#b9dfa6", "#dbe7a4"];
const NO_VALUE = -0.1, AXIS_WIDTH = 80, SHORTEST_DRAG = 5;
const drawn = data.drawn.map((row) => trials[row]);
let axes = [], lines = [];

const heightsOf = (column) => column.axis.heights.map((height) => height ?? NO_VALUE);

// The trials between two heights, or else those nearest to them.
function between(column, low, high) {
  const distances = heightsOf(column).map((height) => Math.max(low - height, height - high, 0));
  const least = Math.min(...distances);
  return drawn.filter((_, at) => distances[at] === least);
}

// A label stands for its value. On an axis of many values, it stands for those nearer to it than to its neighbours.
function chooseTick({ column, ticks }, at) {
  const height = ticks[at][0], halfway = (other) => (other && other[0] >= 0 ? (other[0] + height) / 2 : height);
  const isExact = height < 0 || column.axis.scale === "categorical";
  const fresh = conditionsFor(column, isExact ? between(column, height, height) : between(column, halfway(ticks[at + 1]), halfway(ticks[at - 1])));
  const old = view.conditions.filter((one) => one.column === column);
  if (old.length === 1 && [...old, ...fresh].every(({ sign }) => sign === "=")) {
    const before = old[0].wanted, isOn = (text) => before.some((one) => one === text || asNumber(one) === asNumber(text));
    const others = before.filter((one) => !fresh[0].wanted.some((text) => one === text || asNumber(one) === asNumber(text)));
    const wanted = fresh[0].wanted.every(isOn) ? others : [...others, ...fresh[0].wanted];
    return chooseOn(column, wanted.length ? [{ column, sign: "=", wanted }] : []);
  }
  chooseOn(column, String(old.map(written)) === String(fresh.map(written)) ? [] : fresh);
}

function showBand({ band }, low, high) {
  Object.assign(band.style, { bottom: `${100 * low}%`, top: `${100 - 100 * high}%` });
  band.hidden = false;
}

// Only a mouse drags, since a swipe must scroll. The axis is the one nearest to the middle of the drag.
function drag(start) {
  if (start.button || start.pointerType === "touch") return;
  const frame = start.currentTarget, origin = axes[0].scale.getBoundingClientRect();
  const reach = (event) => {
    const place = Math.floor(((start.clientX + event.clientX) / 2 - origin.left) / origin.width);
    const height = ({ clientY }) => Math.min(1, Math.max(NO_VALUE, (origin.bottom - clientY) / origin.height));
    return [axes[Math.min(axes.length - 1, Math.max(0, place))], ...[start, event].map(height).sort((a, b) => a - b)];
  };
  let hasMoved = false;
  frame.onpointermove = (event) => {
    hasMoved ||= event.buttons > 0 && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) >= SHORTEST_DRAG;
    if (!hasMoved) return;
    frame.setPointerCapture(event.pointerId); // And so the label or line where it began gets no click.
    showBands();
    showBand(...reach(event));
  };
  frame.onpointerup = frame.onpointercancel = (event) => {
    frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
    if (!hasMoved || event.type === "pointercancel") return showBands();
    const [{ column }, low, high] = reach(event);
    chooseOn(column, conditionsFor(column, between(column, low, high)));
  };
}

function addAxis(frame, column) {
  const box = add(frame, "div", "", "axis"), title = add(box, "h3", column.name), scale = add(box, "div", "", "scale");
  title.title = plain(column.name);
  if (column.axis.scale === "log") add(title, "span", " (log)", "quiet").style.fontWeight = 400;
  Object.assign(scale, { role: "group", ariaLabel: plain(column.name) });
  const ticks = [...(column.axis.heights.includes(null) ? [[NO_VALUE, "none"]] : []), ...column.axis.ticks].reverse();
  const axis = { column, scale, ticks, band: add(scale, "div", "", "band") };
  axis.buttons = ticks.map(([height, text], at) => {
    const button = Object.assign(add(scale, "button", text), { title: plain(text), onclick: () => chooseTick(axis, at) });
    button.style.bottom = `${100 * height}%`;
    return button;
  });
  rove(scale);
  return axis;
}

function addLine(picture, trial, points, placed) {
  const shape = (parent, tag) => parent.appendChild(document.createElementNS(picture.namespaceURI, tag));
  const line = shape(picture, "polyline"), shade = Math.floor(Math.sqrt((trial.place - 1) / placed) * SHADES.length);
  line.setAttribute("points", points.join(" "));
  line.setAttribute("stroke", trial.diverged ? DIVERGENT : trial.place ? SHADES[shade] : "#d9c3c3");
  line.classList.toggle("diverged", trial.diverged);
  const facts = pairs(trial, axes.map(({ column }) => column));
  shape(line, "title").textContent = [trial.id + (trial.diverged ? ", diverged" : ""), ...facts].map(plain).join("\n");
  return Object.assign(line, { trial, onclick: () => mark(trial) });
}

// For a metric that has just been chosen.
function buildParallel() {
  const shown = [...new Set([...params, ranking, view.metric])].filter((column) => column?.axis);
  byId("parallel").replaceChildren();
  byId("hint").textContent = "";
  axes = lines = [];
  if (shown.length < 2) return add(byId("parallel"), "p", "There is nothing to compare yet.", "quiet");
  const how = matchMedia("(pointer: coarse)").matches ? "Tap labels" : "Click labels, or drag along an axis,";
  byId("hint").textContent = `${data.goal ? "Darker ranks higher" : "Darker is lower"}. ${how} to choose trials.`;
  const frame = add(byId("parallel"), "div", "", "frame");
  const picture = frame.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
  picture.setAttribute("viewBox", `-0.5 -1 ${shown.length} 1`);
  picture.setAttribute("preserveAspectRatio", "none");
  frame.style.minWidth = `${AXIS_WIDTH * shown.length}px`;
  frame.onpointerdown = drag;
  axes = shown.map((column) => addAxis(frame, column));
  const heights = shown.map(heightsOf), placed = trials.filter((trial) => trial.place).length;
  lines = drawn.map((trial, at) => addLine(picture, trial, heights.map((some, x) => `${x},${-some[at]}`), placed));
}

function showBands() {
  for (const axis of axes) {
    const mine = view.conditions.filter(({ column }) => column === axis.column);
    const heights = heightsOf(axis.column).filter((_, at) => mine.length && mine.every((one) => meets(drawn[at], one)));
    axis.band.hidden = true;
    if (heights.length && mine.some(({ sign }) => sign in ORDERS)) showBand(axis, Math.min(...heights), Math.max(...heights));
    axis.buttons.forEach((button, at) => (button.ariaPressed = heights.includes(axis.ticks[at][0])));
  }
}

// The best are drawn last, and so on top.
function showParallel() {
  const layer = ({ trial }) => isChosen(trial) + (isChosen(trial) && isMarked(trial));
  for (const line of [...lines].reverse().sort((a, b) => layer(a) - layer(b))) {
    line.classList.toggle("out", layer(line) === 0);
    line.classList.toggle("marked", layer(line) === 2);
    line.setAttribute("stroke-width", view.chosen.size > 300 && line.trial.place > 10 ? 0.5 : 1.5);
    line.parentNode.append(line);
  }
  showBands();
}
