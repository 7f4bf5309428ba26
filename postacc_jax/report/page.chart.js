// The chart of one run. Its points come as positions in the curve's frame.
const chart = data.chart;
for (const name of ["x", "y", "bands", "trends"]) chart[name] = unpack(chart[name], Int16Array);
chart.frames = unpack(chart.frames, Float64Array);
chart.starts = unpack(chart.starts, Uint32Array);

const part = (array, i, parts) => [...array.slice((i * array.length) / parts, ((i + 1) * array.length) / parts)];
const compact = format({ notation: "compact", maximumSignificantDigits: 6 });

function tickLabel(v) {
  const extreme = v && (Math.abs(v) < 1e-4 || Math.abs(v) >= 1e15);
  return extreme ? Number(v.toPrecision(3)).toExponential() : compact(v).replace("K", "k");
}

function ticks(low, high, log) {
  const wide = log && high - low > 2.5, span = high - low, power = 10 ** Math.floor(Math.log10(span / 6));
  const step = wide ? Math.ceil(span / 7) : log ? 1 : power * [1, 2, 5, 10].find((m) => span <= 6 * m * power);
  const marks = Array.from({ length: 9 }, (_, i) => (Math.floor(low / step) + i) * step);
  return marks
    .flatMap((v) => (log && !wide ? [v, v + Math.log10(2), v + Math.log10(5)] : v))
    .filter((v) => v >= low && v <= high)
    .map((v) => [(v - low) / span, tickLabel(log ? 10 ** v : v)]);
}

function caption(run) {
  const ofCurve = (name) => cell(named("curves", name), run), clevel = cell(named("runs", "clevel"), run);
  const settings = settingColumns.filter((c) => cell(c, run) !== "-");
  const under = settings.length ? ` (${settings.map((c) => `${c.name} ${cell(c, run)}`).join(", ")})` : "";
  $("chosen").textContent = data.names.map((column) => cell(column, run)).join(" / ");
  $("forecast").textContent =
    data.no_forecast[ofCurve("place")] ??
    `forecast ${ofCurve("forecast")} at size ${ofCurve("at")} (${data.coverage} interval ${ofCurve("low")} to ${ofCurve("high")})`;
  $("trend").textContent =
    clevel === "-"
      ? `the trend${under} has no CLevel: ${data.reasons[cell(named("runs", "status"), run)]}`
      : `the trend${under} settled at the CLevel ${clevel}`;
}

function draw(run) {
  const curves = rowCount("curves"), curve = run % curves, svg = $("chart"), [left, top, width, height] = [62, 6, 346, 258];
  caption(run);
  svg.replaceChildren();
  const [first, end] = chart.starts.subarray(curve), [x0, x1, y0, y1, log] = part(chart.frames, curve, curves);
  if (first === end) return;
  const X = (share) => left + 4 + (width - 10) * share, Y = (share) => top + height * (1 - share), unit = chart.unit;
  const across = (size) => (Math.log10(size) - x0) / (x1 - x0);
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
  const path = (heights, from, to) =>
    heights.flatMap((y, i) => (y === chart.missing ? [] : `${X(from + ((to - from) * i) / (heights.length - 1))},${Y(y / unit)}`));
  const last = chart.x[end - 1] / unit, band = part(chart.bands, curve, curves);
  const [median, low, high] = [0, 1, 2].map((i) => path(part(band, i, 3), last, 1));
  add(plot, "polygon", { points: low.concat(high.reverse()).join(" "), class: "median" });
  add(plot, "polyline", { points: median.join(" "), class: "median" });
  const stop = across(value(named("runs", "clevel"), run));
  for (let i = first; i < end; i++) {
    const x = chart.x[i] / unit;
    add(plot, "circle", { cx: X(x), cy: Y(chart.y[i] / unit), r: 2.3, class: x > stop + 1 / unit ? "later" : "seen" });
  }
  add(plot, "polyline", { points: path(part(chart.trends, run, rowCount("runs")), 0, last).join(" "), class: "trend" });
  if (!Number.isNaN(stop)) upright(stop, "stop");
  const [at, forecast] = ["at", "forecast"].map((name) => value(named("curves", name), curve));
  const up = ((log ? Math.log10(forecast) : forecast) - y0) / (y1 - y0);
  if (Number.isFinite(up)) add(plot, "path", { d: `M${X(across(at))} ${Y(up)}m0 -5l5 5l-5 5l-5 -5z`, class: "median" });
}
