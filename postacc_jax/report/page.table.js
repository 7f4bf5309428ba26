// The table. It and its controls are drawn from one state, which the browser's history keeps.
const PAGE = 15; // rows
const MOST_CHOICES = 40; // of a menu

const fresh = (view, filter = "") => ({ view, filter, choices: {}, sorts: [], start: 0 });
let state, columns, order, rows, problem;

function restore(saved) {
  state = saved;
  columns = [...data.names, ...data[state.view]];
  order = Array.from({ length: rowCount(state.view) }, (_, row) => row);
  $("view").value = state.view;
  $("filter").value = state.filter;
  $("table").tHead.replaceChildren();
  $("choices").replaceChildren();
  const head = add($("table").tHead, "tr");
  columns.forEach((column, place) => {
    const th = add(head, "th", { ...cellAttributes(column), title: column.meaning });
    add(th, "button", {}, column.name).onclick = () => {
      const sign = th.ariaSort === "ascending" ? -1 : 1;
      sort(place, sign);
      change({ sorts: [...state.sorts.filter(([other]) => other !== place), [place, sign]] });
    };
    if (column.levels?.length > 1 && column.levels.length <= MOST_CHOICES) addMenu(column, place);
  });
  for (const [place, sign] of state.sorts) sort(place, sign);
  change({ start: state.start });
}

// An option's value is the place of a level, after "!" if it stands for all the others.
function addMenu(column, place) {
  const select = add($("choices"), "select", { "aria-label": column.name, autocomplete: "off" });
  add(select, "option", { value: "" }, `any ${column.name}`);
  column.levels.forEach((level, i) => {
    add(select, "option", { value: i }, level);
    if (column.name === "status" && level === "stopped") add(select, "option", { value: `!${i}` }, "not stopped");
  });
  select.value = state.choices[place] ?? "";
  select.onchange = () => change({ choices: { ...state.choices, [place]: select.value } });
}

function sort(place, sign) {
  const headings = $("table").tHead.rows[0].cells;
  for (const th of headings) th.removeAttribute("aria-sort");
  headings[place].ariaSort = sign > 0 ? "ascending" : "descending";
  const keys = Float64Array.from(order, (_, row) => sign * value(columns[place], row));
  const known = order.filter((row) => !Number.isNaN(keys[row])).sort((a, b) => keys[a] - keys[b] || 0);
  order = known.concat(order.filter((row) => Number.isNaN(keys[row])));
}

function change(parts) {
  state = { ...state, start: 0, ...parts };
  const tests = Object.entries(state.choices)
    .filter(([, choice]) => choice)
    .map(([place, choice]) => {
      const level = Number(choice.replace("!", "")), test = (row) => value(columns[place], row) === level;
      return choice.startsWith("!") ? negated(test) : test;
    });
  try {
    tests.push(...parseFilter(state.filter, columns));
    [rows, problem] = [order.filter((row) => tests.every((test) => test(row))), ""];
  } catch (error) {
    if (!(error instanceof FilterError)) throw error;
    [rows, problem] = [[], error.message];
  }
  show();
  history.replaceState(state, "");
}

function tally(start, count) {
  const n = STYLES.amount, all = rows.length < order.length ? `, from ${n(order.length)} in all` : "";
  return count ? `${n(start + 1)} to ${n(start + count)} of ${n(rows.length)}${all}` : problem || "No row matches";
}

function show() {
  const body = $("table").tBodies[0], { start } = state, shown = rows.slice(start, start + PAGE);
  body.replaceChildren();
  for (const row of shown) {
    const tr = addRow(body, columns, row);
    tr.tabIndex = 0;
    tr.onclick = tr.onfocus = () => {
      for (const other of body.rows) other.ariaCurrent = other === tr ? "true" : null;
      draw(row);
    };
  }
  body.rows[0]?.click();
  $("figure").hidden = !shown.length;
  $("filter").ariaInvalid = problem ? "true" : null;
  $("count").textContent = tally(start, shown.length);
  $("previous").disabled = !start;
  $("next").disabled = start + PAGE >= rows.length;
  pinNames();
}

// The names stay in view while the other columns scroll, and what gets the focus is not hidden under them.
function pinNames() {
  const table = $("table"), widths = [...table.querySelectorAll("th.name")].map((th) => th.getBoundingClientRect().width);
  let left = 0;
  widths.forEach((width, place) => {
    for (const tr of table.rows) tr.cells[place].style.left = `${left}px`;
    left += width;
  });
  table.parentNode.style.scrollPaddingLeft = `${left}px`;
}

$("table").addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
});
$("view").onchange = () => restore(fresh($("view").value, state.filter));
$("filter").oninput = () => change({ filter: $("filter").value });
$("previous").onclick = () => change({ start: state.start - PAGE });
$("next").onclick = () => change({ start: state.start + PAGE });
for (const link of document.querySelectorAll("a[data-view]")) {
  link.onclick = (event) => {
    event.preventDefault();
    history.pushState(state, "");
    restore(fresh(link.dataset.view, link.dataset.filter));
    $("tables").scrollIntoView();
    $("view").focus({ preventScroll: true });
  };
}
addEventListener("resize", pinNames);
addEventListener("popstate", () => restore(history.state ?? state)); // a link within the page starts without one

// After a reload the file may hold another report, with other columns.
const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
restore((!reloaded && history.state) || fresh("runs"));
