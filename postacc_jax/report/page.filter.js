// Turns what is typed into tests of a row. docs/plots.md lists the terms.
class FilterError extends Error {}

const RELATIONS = {
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "=": (a, b) => a === b,
};
const SIGN = /^ ?(<=|>=|!=|==|<|>|=) ?(.*)$/;
const NO_STOP = /^(?:(?:does|do|did) not|no) (?:stop|settle|clevel)(?: |$)/;
const LONGEST_PHRASE = 30; // words

const plain = (text) => text.normalize().toLowerCase().replace(/\s+/g, " ").trim();
const number = (text) => Number(text.replace(/,|%$/g, "").replace(/[kmbt]$/, (s) => "e" + 3 * " kmbt".indexOf(s)) || NaN);
const negated = (test) => (row) => !test(row);
const plainLevels = (column) => (column.plain ??= column.levels.map(plain));

// The rows in which some column of text has a level that passes, or null if there is no such level.
function byLevel(columns, passes) {
  const found = columns
    .filter((column) => column.levels)
    .map((column) => [column, plainLevels(column).map(passes)])
    .filter(([, passing]) => passing.includes(true));
  return found.length ? (row) => found.some(([column, passing]) => passing[value(column, row)]) : null;
}

// The longest run of words at the start of `text` for which `attempt` gives a test, and the text after it.
function longest(text, attempt, least = 1) {
  const words = text.split(" ");
  for (let count = Math.min(words.length, LONGEST_PHRASE); count >= least; count--) {
    const test = attempt(words.slice(0, count).join(" "), words[count]);
    if (test) return [test, words.slice(count).join(" ")];
  }
  return null;
}

// A status is printed with spaces, and a list of settings with commas.
const isLevel = (phrase) => (level) => level === phrase || level.replaceAll("_", " ") === phrase || `${level},` === phrase;

function condition(column, sign, text) {
  if (sign === "!=") {
    const [test, rest] = condition(column, "=", text);
    return [negated(test), rest];
  }
  const exact = sign === "=" && longest(text, (phrase) => byLevel([column], isLevel(phrase)));
  if (exact) return exact;
  const [operand] = text.split(" "), rest = text.slice(operand.length), limit = number(operand);
  const holds = (v) => RELATIONS[sign](v, limit);
  if (column.levels) {
    if (!Number.isNaN(limit)) return [byLevel([column], (level) => holds(Number(level))) ?? (() => false), rest];
    const more = column.levels.length > 12 ? ", …" : "";
    throw new FilterError(`${column.name} is never "${operand}". It is one of ${column.levels.slice(0, 12).join(", ")}${more}.`);
  }
  if (sign === "=" && operand === "-") return [(row) => Number.isNaN(value(column, row)), rest];
  if (Number.isNaN(limit)) throw new FilterError(`${column.name} takes a number, such as 0.5 or 100k, not "${operand}".`);
  const near = (row) => Math.abs(value(column, row) - limit) <= Math.abs(limit) / 2 + 0.005; // formatting is slow
  const asShown = (row) => sign === "=" && near(row) && number(cell(column, row)) === limit;
  return [(row) => holds(value(column, row)) || asShown(row), rest];
}

function unknownColumn(name, columns) {
  const other = ["runs", "curves"].find((view) => data[view].some((column) => plain(column.name) === name));
  if (other) return new FilterError(`"${name}" is a column of the table of ${other}: choose that table first.`);
  return new FilterError(`There is no column "${name}". The columns are ${columns.map((c) => c.name).join(", ")}.`);
}

// The test for the term that starts `text`, and the text after it. A whole part of a name must match exactly.
function term(text, columns, afterSlash) {
  for (const column of columns) {
    if (!text.startsWith(plain(column.name))) continue;
    const after = text.slice(plain(column.name).length), [, sign, operand] = after.match(SIGN) ?? [];
    if (sign && !operand) return [() => true, ""]; // it is still being typed
    // A name may look like a condition: lr=0.1 in the column lr.
    if (sign && !byLevel([column], (level) => level.includes(text.split(" ")[0]) && /[<>=]/.test(level))) {
      return condition(column, sign === "==" ? "=" : sign, operand);
    }
    const found = after[0] === " " && longest(after.slice(1), (phrase) => byLevel([column], isLevel(phrase)));
    if (found) return found;
  }
  const part = longest(text, (phrase, next) => (afterSlash || next === "/") && byLevel(columns, isLevel(phrase)));
  const words = (phrase) => (level) => ` ${level.replaceAll("_", " ")} `.includes(` ${phrase.replaceAll("_", " ")} `);
  const found = part ?? longest(text, (phrase) => byLevel(columns, words(phrase)), 2);
  if (found) return found;
  if (NO_STOP.test(text)) return condition(named("runs", "status"), "!=", text.replace(NO_STOP, "stopped "));
  if (text.startsWith("not ")) {
    const [test, rest] = term(text.slice(4), columns, false);
    return [negated(test), rest];
  }
  const [word] = text.split(" "), test = byLevel(columns, (level) => level.includes(word));
  const [, name] = text.match(/^([^\s<>=!]+) ?(?:[<>=]|!=)/) ?? [];
  if (name && !(test && byLevel(columns, (level) => level.includes(text.slice(0, name.length + 2))))) {
    throw unknownColumn(name, columns);
  }
  return [test ?? (() => false), text.slice(word.length)];
}

function parseFilter(typed, columns) {
  const tests = [];
  let text = plain(typed.replaceAll("…", " ")); // where a name was shortened
  while (text) {
    const afterSlash = /^\/( |$)/.test(text);
    if (afterSlash && !(text = text.slice(2))) break;
    const [test, rest] = term(text, columns, afterSlash);
    tests.push(test);
    text = rest.trim();
  }
  return tests;
}
