// The language of --where. A condition is a column, a sign, and the texts `wanted`, of which any one will do.

const ORDERS = { "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b };
const SIGN = "\\s*(==|!=|<=|>=|=|<|>)\\s*";
const named = new Map([["time", own("seconds")]]);
for (const column of [...metrics, ...params]) named.set(`${column.kind}.${column.key}`, column);
for (const column of columns) named.set(column.name, column);

const quoted = (text) => (/^$|\sand\s/.test(text) ? `"${text}"` : text);
const written = ({ column, sign, wanted }) => `${column.name}${sign}${wanted.map(quoted).join(",")}`;
const asNumber = (text) => (text.trim() ? Number(text) : NaN);

function equals(cell, text) {
  // Whole numbers go by their digits, since seeds can be longer than a float.
  if (Array.isArray(cell)) return cell[0] === text || (!/^\d{16,}$/.test(cell[0]) && cell[1] === asNumber(text));
  if (/^[[{]/.test(cell)) return cell.replaceAll(" ", "") === text.replaceAll(" ", "");
  const isWord = /^(true|false|none|nan|-?inf)$/i.test(cell);
  return isWord ? cell.toLowerCase() === text.toLowerCase().replace("null", "none") : cell === text;
}

// A trial that lacks the value meets only NAME=-.
function meets(trial, { column, sign, wanted }) {
  const cell = trial.cells[column.at];
  if (sign in ORDERS) return Array.isArray(cell) && ORDERS[sign](cell[1], asNumber(wanted[0]));
  const isAmong = wanted.some((text) => equals(cell, text));
  return sign === "=" ? isAmong : !isAmong && cell !== "-";
}

function readCondition(name, sign, value) {
  const column = named.get(name), text = value.trim().replace(/^(["'])(.*)\1$/, "$2");
  if (!column) {
    const same = data.constant.find(([key]) => key === name), names = columns.map((one) => one.name);
    const near = names.filter((one) => one.includes(name) || name.includes(one));
    if (same) throw new SyntaxError(`${name} is ${same[1]} in every trial`);
    throw new SyntaxError(`There is no "${name}". Use one of: ${cut((near.length ? near : names).join(", "), 300)}`);
  }
  if (sign in ORDERS) {
    if (Number.isNaN(asNumber(text))) throw new SyntaxError(`${name}${sign}${text}: "${text}" is not a number`);
    return { column, sign, wanted: [text] };
  }
  const exists = (one) => /^(true|false)$/i.test(one) || trials.some((trial) => equals(trial.cells[column.at], one));
  const wanted = exists(text) ? [text] : text.split(",").map((one) => one.trim());
  const unknown = wanted.find((one) => !exists(one));
  if (unknown === undefined) return { column, sign: sign === "!=" ? sign : "=", wanted };
  const known = [...new Set(trials.map((trial) => textOf(trial, column)))];
  throw new SyntaxError(`No trial has ${name}=${unknown}. The values are ${cut(known.join(", "), 200)}`);
}

// "and", a comma or a space may stand between conditions. A known name may itself hold a sign or a space.
function readConditions(text) {
  const names = [...named.keys()].sort((a, b) => b.length - a.length);
  const known = names.map((name) => name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const end = `$|\\s+and\\s+|[\\s,]+(?=(?:${known})${SIGN})`;
  const first = new RegExp(`^(${known}|[^\\s=<>!].*?)${SIGN}("[^"]*"|'[^']*'|.+?)(?:${end})`);
  const found = [];
  for (let rest = text.trim(); rest; ) {
    const match = first.exec(rest);
    if (!match) throw new SyntaxError(`Cannot read "${rest}". Write a name, one of = != < <= > >=, and a value`);
    found.push(readCondition(...match.slice(1, 4)));
    rest = rest.slice(match[0].length);
  }
  return found;
}

// The number with the fewest digits that keeps `inside` in a range and `outside` out of it.
function border(inside, outside) {
  for (let most = 2; most < 17; most++) {
    for (const text of [short(inside, most), short(inside / 2 + outside / 2, most)]) {
      const share = (Number(text) - inside) / (outside - inside);
      if (share >= 0 && share < 1) return text;
    }
  }
  return String(inside);
}

// Conditions that choose the trials `inside`, which are neighbours on that column's axis.
function conditionsFor(column, inside) {
  const numbersOf = (some) => some.map((trial) => numberOf(trial, column)).filter((one) => one !== null);
  const [numbers, all] = [inside, trials].map((some) => numbersOf(some).sort((a, b) => a - b));
  if (column.axis.scale === "categorical" || new Set(numbers).size < 2) {
    return [{ column, sign: "=", wanted: [...new Set(inside.map((trial) => textOf(trial, column)))] }];
  }
  const low = numbers[0], high = numbers.at(-1);
  const below = all.findLast((one) => one < low), above = all.find((one) => one > high);
  const from = (outside) => ({ column, sign: ">=", wanted: [border(low, outside)] });
  const upTo = (outside) => ({ column, sign: "<=", wanted: [border(high, outside)] });
  if (below === undefined) return [upTo(above ?? 2 * high - low)];
  return above === undefined ? [from(below)] : [from(below), upTo(above)];
}
