// Parallel coordinates, with a button for each label. Plotly's own need WebGL, and take neither keys nor taps.

const SHADES = ["#0b2a6b", "#16509e", "#1f78b4", "#2f9fb8", "#55bdb3", "#8bd0ab", "#b9dfa6", "#dbe7a4"];
const NO_VALUE = -0.1, SHORTEST_DRAG = 5, HALF_A_LABEL = 0.035;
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
function trialsAt({ column, ticks }, at) {
  const [height] = ticks[at], isExact = height === NO_VALUE || column.axis.scale === "categorical";
  const halfway = ([other] = [NO_VALUE]) => (isExact || other === NO_VALUE ? height : (other + height) / 2);
  return between(column, halfway(ticks[at + 1]), halfway(ticks[at - 1]));
}

// A further value joins those that are chosen, and a second press lets go.
function chooseTick(axis, at) {
  const { column } = axis, inside = trialsAt(axis, at), fresh = conditionsFor(column, inside);
  const old = view.conditions.filter((one) => one.column === column);
  if (old.length !== 1 || [...old, ...fresh].some(({ sign }) => sign !== "=")) {
    return chooseOn(column, String(old.map(written)) === String(fresh.map(written)) ? [] : fresh);
  }
  const others = old[0].wanted.filter((text) => !inside.some((trial) => equals(trial.cells[column.at], text)));
  const wanted = inside.every((trial) => meets(trial, old[0])) ? others : [...others, ...fresh[0].wanted];
  chooseOn(column, wanted.length ? [{ column, sign: "=", wanted }] : []);
}

function showBand({ band }, low, high) {
  Object.assign(band.style, { bottom: `${100 * low}%`, top: `${100 - 100 * high}%` });
  band.hidden = false;
}

// Only a mouse drags, since a swipe must scroll. The axis is the one nearest to the middle of the drag.
// A drag that begins or ends on a label takes in its value.
function drag(start) {
  if (start.button || start.pointerType === "touch") return;
  const frame = start.currentTarget, origin = axes[0].scale.getBoundingClientRect();
  const reach = (event) => {
    const place = Math.floor(((start.clientX + event.clientX) / 2 - origin.left) / origin.width);
    const axis = axes[Math.min(axes.length - 1, Math.max(0, place))];
    const ends = [start, event].map(({ clientY }) => (origin.bottom - clientY) / origin.height);
    const touched = axis.ticks.map(([at]) => at).filter((at) => ends.some((end) => Math.abs(end - at) < HALF_A_LABEL));
    const heights = [...ends, ...touched].map((height) => Math.min(1, Math.max(NO_VALUE, height)));
    return [axis, Math.min(...heights), Math.max(...heights)];
  };
  let hasMoved = false;
  frame.onpointermove = (event) => {
    const distance = Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY);
    hasMoved ||= event.buttons > 0 && distance >= SHORTEST_DRAG;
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
  const box = add(frame, "div", "", "axis"), title = add(box, "h3"), scale = add(box, "div", "", "scale");
  for (const word of plain(column.name).split(/(?<=[_./])/)) title.append(word, document.createElement("wbr"));
  title.title = plain(column.name);
  if (column.axis.scale === "log") add(title, "span", " (log)", "quiet").style.fontWeight = 400;
  Object.assign(scale, { role: "group", ariaLabel: plain(column.name) });
  const ticks = [...(column.axis.heights.includes(null) ? [[NO_VALUE, "none"]] : []), ...column.axis.ticks].reverse();
  const axis = { column, scale, ticks, band: add(scale, "div", "", "band") };
  axis.buttons = ticks.map(([height, text], at) => {
    const button = add(scale, "button", text);
    button.style.bottom = `${100 * height}%`;
    return Object.assign(button, { title: plain(text), onclick: () => chooseTick(axis, at) });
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
  return Object.assign(line, { trial, onclick: () => steady(picture, () => mark(trial)) });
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
  const longest = Math.max(...shown.flatMap((column) => column.axis.ticks.map(([, text]) => text.length)));
  frame.style.minWidth = `${Math.min(130, Math.max(68, 16 + 7 * longest)) * shown.length}px`;
  frame.onpointerdown = drag;
  axes = shown.map((column) => addAxis(frame, column));
  const heights = shown.map(heightsOf), placed = trials.filter((trial) => trial.place).length;
  lines = drawn.map((trial, at) => addLine(picture, trial, heights.map((some, x) => `${x},${-some[at]}`), placed));
}

function showBands() {
  for (const axis of axes) {
    const mine = view.conditions.filter(({ column }) => column === axis.column);
    const heights = heightsOf(axis.column).filter((_, at) => mine.length && mine.every((one) => meets(drawn[at], one)));
    const low = Math.min(...heights), high = Math.max(...heights), isRange = mine.some(({ sign }) => sign in ORDERS);
    const isIn = (height) => (isRange ? low <= height && height <= high : heights.includes(height));
    axis.buttons.forEach((button, at) => (button.ariaPressed = isIn(axis.ticks[at][0])));
    axis.band.hidden = true;
    if (isRange && heights.length) showBand(axis, low, high);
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
