// On paper the table has all its rows, and is cut into as many tables as its columns need. Each has the names
// and the settings, which say what run a row is.
const PRINTED_ROWS = 5000;
const LINE = 120; // characters across a sheet of A4
const NAMES = 44; // of them for the names, which wrap

function columnsByTable(printed) {
  const width = (column) => 1.5 + Math.max(column.name.length, ...printed.map((row) => cell(column, row).length));
  const total = (some) => some.reduce((sum, column) => sum + width(column), 0);
  const settings = state.view === "runs" ? settingColumns : [];
  const room = LINE - Math.min(NAMES, total(data.names)) - total(settings);
  const tables = [];
  let used = Infinity;
  for (const column of data[state.view].filter((column) => !settings.includes(column))) {
    const needed = width(column);
    if (used + needed > room) {
      tables.push([...data.names, ...settings]);
      used = 0;
    }
    tables.at(-1).push(column);
    used += needed;
  }
  return tables;
}

function layOutForPaper() {
  const printed = rows.slice(0, PRINTED_ROWS), menus = [...$("choices").children].filter((select) => select.value);
  const chosen = [state.filter, ...menus.map((select) => `${select.ariaLabel} ${select.selectedOptions[0].text}`)];
  const filter = chosen.filter(Boolean).join(", ");
  $("printed").replaceChildren();
  add($("printed"), "p", { class: "quiet" }, [
    `${$("view").selectedOptions[0].text}: ${tally(0, printed.length)}.`,
    filter && `Filter: ${filter}.`,
    printed.length < rows.length ? "Filter the table to print the others." : "",
  ].join(" "));
  for (const some of printed.length ? columnsByTable(printed) : []) {
    const table = add($("printed"), "table"), head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
    for (const column of some) add(head, "th", cellAttributes(column), column.name);
    for (const row of printed) addRow(body, some, row);
  }
}

addEventListener("beforeprint", layOutForPaper);
matchMedia("print").addEventListener("change", ({ matches }) => matches && layOutForPaper());
