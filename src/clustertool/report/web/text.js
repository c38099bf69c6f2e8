// Text and elements. Users' text reaches the page only through `plain`, and plotly only through `label`.

const byId = (id) => document.getElementById(id);
const digits = (number) => number.toLocaleString("en");
const count = (number, noun) => `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;

// Rounded, and spelled as Python's %g does.
function short(number, most = 6) {
  const rounded = Number(number.toPrecision(most)), size = Math.abs(rounded);
  const isPlain = !size || (size >= 1e-4 && size < 1e6);
  return isPlain ? String(rounded) : rounded.toExponential().replace(/e(.)(\d)$/, "e$10$2");
}

function plain(text) {
  const spell = (letter) => JSON.stringify(letter).slice(1, -1).replace(letter, `\\u${hex(letter)}`);
  const hex = (letter) => letter.codePointAt(0).toString(16).padStart(4, "0");
  return String(text ?? "").replace(/[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

function cut(text, most) {
  const letters = [...plain(text)];
  return letters.length > most ? letters.slice(0, most - 1).join("") + "\u2026" : letters.join("");
}

// Plotly reads tags and entities in every label.
const label = (text) => plain(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = plain(text);
  element.className = className;
  return element;
}

function addSwatch(parent, color) {
  const swatch = add(parent, "span", "", "swatch");
  swatch.style.background = color;
  parent.prepend(swatch);
}

// Scrolls so that the element stays under the pointer, however a change moves what is above it.
function steady(element, change) {
  const before = element.getBoundingClientRect().top;
  change();
  scrollBy(0, element.getBoundingClientRect().top - before);
}

// Makes the buttons in a list one stop for Tab, and lets the arrow keys move among them.
function rove(list) {
  const buttons = [...list.querySelectorAll("button")];
  const stopAt = (stop) => buttons.forEach((button) => (button.tabIndex = button === stop ? 0 : -1));
  stopAt(buttons[0]);
  list.onkeydown = (event) => {
    const at = buttons.indexOf(event.target);
    const next = buttons[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: buttons.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    stopAt(next);
    next.focus();
  };
}
