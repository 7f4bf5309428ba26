// Sorts, filters and draws what Python computed. Names only ever enter the page as text.
"use strict";
const PAGE = 15;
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

// Columns. Run i is of curve i modulo the number of curves, so the curves' names serve both tables.

for (const column of [...data.names, ...data.runs, ...data.curves]) {
  column.data = unpack(column.data, column.levels ? Uint32Array : Float64Array);
}
const format = (options) => new Intl.NumberFormat("en", options).format;
const STYLES = {
  amount: format({ maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" }),
  fixed: format({ minimumFractionDigits: 2, maximumFractionDigits: 2 }),
  digits: (v) => v.toPrecision(4),
  tick: (v) => (v && (Math.abs(v) < 1e-4 || Math.abs(v) >= 1e15) ? Number(v.toPrecision(3)).toExponential() : compact(v).replace("K", "k")),
};
const compact = format({ notation: "compact", maximumSignificantDigits: 6 });
const value = (column, row) => column.data[row % column.data.length];

function cell(column, row) {
  const v = value(column, row);
  if (column.levels) return column.levels[v];
  return Number.isNaN(v) ? "-" : STYLES[Math.abs(v) < 1e15 ? column.style : "digits"](v);
}

// Filters. A term is a word to find, or a column, a relation and a value.

const RELATIONS = {
  "<": (a, b) => a < b, "<=": (a, b) => a <= b, ">": (a, b) => a > b, ">=": (a, b) => a >= b, "=": (a, b) => a === b,
};
const number = (text) => Number(text.replaceAll(",", "").replace(/[kmb]$/, (s) => "e" + 3 * " kmb".indexOf(s)));

function byLevel(column, test) {
  const passes = (column.lower ??= column.levels.map((level) => level.toLowerCase())).map(test);
  return (row) => passes[value(column, row)];
}

function parse(term) {
  const [, name, sign, operand] = term.match(/^(.+?)\s*([<>]=?|=)\s*(.+)$/) ?? [];
  const column = view.columns.find((c) => c.name.toLowerCase() === name);
  if (column) {
    const limit = number(operand), holds = (v) => RELATIONS[sign](v, limit);
    if (!column.levels) return (row) => holds(value(column, row));
    return byLevel(column, (level) => holds(Number(level)) || (sign === "=" && level === operand));
  }
  const tests = view.columns.filter((c) => c.levels).map((c) => byLevel(c, (level) => level.includes(term)));
  return (row) => tests.some((test) => test(row));
}

// The table.

let view;

function openView() {
  const own = data[$("view").value], columns = [...data.names, ...own];
  view = { columns, order: Array.from(own[0].data.keys()), choices: new Map() };
  $("table").tHead.replaceChildren();
  $("choices").replaceChildren();
  const head = add($("table").tHead, "tr");
  for (const column of columns) {
    const th = add(head, "th", { class: column.levels ? "text" : "", title: column.meaning });
    add(th, "button", {}, column.name).onclick = () => sort(column, th);
    if (column.levels?.length > 1 && column.levels.length <= 40) {
      const select = add($("choices"), "select", { "aria-label": column.name });
      [`any ${column.name}`, ...column.levels].forEach((level) => add(select, "option", {}, level));
      select.onchange = filter;
      view.choices.set(column, select);
    }
  }
  filter();
}

function sort(column, th) {
  const sign = th.ariaSort === "ascending" ? -1 : 1;
  for (const other of th.parentNode.children) other.removeAttribute("aria-sort");
  th.ariaSort = sign > 0 ? "ascending" : "descending";
  const keys = Float64Array.from(view.order, (_, row) => sign * value(column, row));
  const known = view.order.filter((row) => !Number.isNaN(keys[row])).sort((a, b) => keys[a] - keys[b] || 0);
  view.order = known.concat(view.order.filter((row) => Number.isNaN(keys[row])));
  filter();
}

function filter() {
  const terms = $("filter").value.normalize().toLowerCase().match(/[^\s<>=]+\s*(?:[<>]=?|=)\s*\S+|\S+/g);
  const tests = (terms ?? []).map(parse);
  for (const [column, { selectedIndex }] of view.choices) {
    if (selectedIndex) tests.push((row) => value(column, row) === selectedIndex - 1);
  }
  view.rows = view.order.filter((row) => tests.every((test) => test(row)));
  show(0);
}

function show(start) {
  const body = $("table").tBodies[0], rows = view.rows.slice(start, start + PAGE), n = STYLES.amount;
  body.replaceChildren();
  for (const row of rows) {
    const tr = add(body, "tr", { tabindex: 0 });
    for (const column of view.columns) {
      const text = cell(column, row);
      add(tr, "td", column.levels ? { class: "text", title: text } : {}, text);
    }
    tr.onclick = tr.onfocus = () => {
      for (const other of body.rows) other.ariaCurrent = other === tr ? "true" : null;
      draw(row);
    };
  }
  body.rows[0]?.click();
  $("sketch").hidden = !rows.length;
  const all = view.rows.length < view.order.length ? `, from ${n(view.order.length)} in all` : "";
  $("count").textContent = rows.length ? `${n(start + 1)} to ${n(start + rows.length)} of ${n(view.rows.length)}${all}` : "No row matches";
  Object.assign($("previous"), { disabled: !start, onclick: () => show(start - PAGE) });
  Object.assign($("next"), { disabled: start + PAGE >= view.rows.length, onclick: () => show(start + PAGE) });
}

// The chart of one run. Its points come as positions in the curve's frame.

const sketch = data.sketches, curves = data.curves[0].data.length, runs = data.runs[0].data.length;
for (const name of ["x", "y", "bands", "trends"]) sketch[name] = unpack(sketch[name], Int16Array);
sketch.frames = unpack(sketch.frames, Float64Array);
sketch.starts = unpack(sketch.starts, Uint32Array);
const part = (array, i, parts) => [...array.slice((i * array.length) / parts, ((i + 1) * array.length) / parts)];

function ticks(low, high, log) {
  const wide = log && high - low > 2.5, span = high - low, power = 10 ** Math.floor(Math.log10(span / 6));
  const step = wide ? Math.ceil(span / 7) : log ? 1 : power * [1, 2, 5, 10].find((m) => span <= 6 * m * power);
  const marks = Array.from({ length: 9 }, (_, i) => (Math.floor(low / step) + i) * step);
  return marks
    .flatMap((v) => (log && !wide ? [v, v + Math.log10(2), v + Math.log10(5)] : v))
    .filter((v) => v >= low && v <= high)
    .map((v) => [(v - low) / span, STYLES.tick(log ? 10 ** v : v)]);
}

function draw(run) {
  const curve = run % curves, svg = $("chart"), [left, top, width, height] = [62, 6, 346, 258];
  const named = (name) => data.runs.find((column) => column.name === name);
  const status = cell(named("status"), run), clevel = named("clevel") ? value(named("clevel"), run) : NaN;
  const settings = data.runs.filter((c) => c.levels && c.name !== "status" && cell(c, run) !== "-");
  $("chosen").textContent = [
    data.names.map((column) => cell(column, run)).join(" / "),
    settings.map((column) => `${column.name} ${cell(column, run)}`).join(", "),
    clevel ? `stops at ${STYLES.amount(clevel)}` : `does not stop: ${data.reasons[status]}`,
  ].filter(Boolean).join("\n");
  svg.replaceChildren();
  const [first, end] = sketch.starts.subarray(curve), [x0, x1, y0, y1, log] = part(sketch.frames, curve, curves);
  if (first === end) return;
  const X = (share) => left + 4 + (width - 4) * share, Y = (share) => top + height * (1 - share), unit = sketch.unit;
  const upright = (share, kind) => add(svg, "line", { x1: X(share), x2: X(share), y1: Y(0), y2: Y(1), class: kind });
  for (const [share, text] of ticks(x0, x1, true)) {
    upright(share, "grid");
    add(svg, "text", { x: X(share), y: Y(0) + 15, "text-anchor": "middle" }, text);
  }
  for (const [share, text] of ticks(y0, y1, log)) {
    add(svg, "line", { x1: left, x2: X(1), y1: Y(share), y2: Y(share), class: "grid" });
    add(svg, "text", { x: left - 4, y: Y(share) + 4, "text-anchor": "end" }, text);
  }
  add(svg, "text", { x: X(0.5), y: 296, "text-anchor": "middle" }, "size");
  add(svg, "text", { transform: `translate(10 ${Y(0.5)}) rotate(-90)`, "text-anchor": "middle" }, svg.dataset.score);

  const plot = add(svg, "svg", { x: left, y: top, width, height, viewBox: [left, top, width, height] }); // it clips
  const path = (heights, from) =>
    heights.flatMap((y, i) => (y === sketch.missing ? [] : `${X(from + ((1 - from) * i) / (heights.length - 1))},${Y(y / unit)}`));
  const band = part(sketch.bands, curve, curves), stop = (Math.log10(clevel) - x0) / (x1 - x0);
  const [median, low, high] = [0, 1, 2].map((i) => path(part(band, i, 3), sketch.x[end - 1] / unit));
  add(plot, "polygon", { points: low.concat(high.reverse()).join(" "), class: "median" });
  add(plot, "polyline", { points: median.join(" "), class: "median" });
  for (let i = first; i < end; i++) {
    const x = sketch.x[i] / unit;
    add(plot, "circle", { cx: X(x), cy: Y(sketch.y[i] / unit), r: 2.3, class: x > stop + 1 / unit ? "later" : "seen" });
  }
  add(plot, "polyline", { points: path(part(sketch.trends, run, runs), 0).join(" "), class: "trend" });
  if (clevel) upright(stop, "stop");
}

$("view").onchange = openView;
$("filter").oninput = filter;
openView();
