// The columns that Python computed, and their cells as text. Names only ever enter the page as text.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

function unpack(text, Type) {
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Type(bytes.buffer);
}

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// A column of text has `levels`, and its data are places in them.
for (const column of [...data.names, ...data.runs, ...data.curves]) {
  column.data = unpack(column.data, column.levels ? Uint32Array : Float64Array);
}
const rowCount = (view) => data[view][0].data.length;
const named = (view, name) => data[view].find((column) => column.name === name);
const settingColumns = data.runs.filter((column) => column.levels && column.name !== "status");

const format = (options) => new Intl.NumberFormat("en", { signDisplay: "negative", ...options }).format;
const STYLES = {
  amount: format({ maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" }),
  fixed: format({ minimumFractionDigits: 2, maximumFractionDigits: 2 }),
  digits: (v) => v.toPrecision(4),
};

// Run i is of curve i modulo the number of curves, so a column of curves serves the runs too.
const value = (column, row) => (column ? column.data[row % column.data.length] : NaN);

function cell(column, row) {
  const v = value(column, row);
  if (Number.isNaN(v)) return "-";
  return column.levels ? column.levels[v] : STYLES[Math.abs(v) < 1e15 ? column.style : "digits"](v);
}

// The columns of names share their room by the lengths of their longest entries.
const nameLengths = data.names.map((c) => Math.min(60, c.levels.reduce((most, level) => Math.max(most, level.length), c.name.length)));

function cellAttributes(column) {
  const place = data.names.indexOf(column), total = nameLengths.reduce((sum, length) => sum + length);
  if (place < 0) return { class: column.levels ? "text" : "" };
  return { class: "text name", style: `--share: ${nameLengths[place] / total}` };
}

function addRow(body, columns, row) {
  const tr = add(body, "tr");
  for (const column of columns) {
    const td = add(tr, "td", { ...cellAttributes(column), "data-label": column.name });
    add(td, "span", {}, cell(column, row));
  }
  return tr;
}
