// Each grain's calendar, the label of a current period, and how far Up and Page Up go.
const GRAINS = {
  hour: { calendar: hourCalendar, label: (key) => String(Number(key.slice(11, 13))), row: 24, page: 24 * WEEK },
  day: { calendar: dayCalendar, label: (key) => String(Number(key.slice(8))), row: WEEK, page: 4 * WEEK },
  week: { calendar: yearRows, label: (key) => String(Number(key.slice(6))), row: 13, page: 52 },
  month: { calendar: yearRows, label: monthName, row: 12, page: 12 },
  quarter: { calendar: yearRows, label: (key) => key.slice(5), row: 4, page: 4 },
  year: { calendar: yearRows, label: (key) => key, row: 1, page: 10 },
};

function untabbed(cell, colour) {
  const button = periodButton(cell, colour);
  button.tabIndex = -1;
  if (cell.lastDay > cell.firstDay) button.dataset.label = GRAINS[cell.table.grain].label(cell.key);
  return button;
}

/** Weeks, months or quarters in a row for each year. Years share one row. */
function yearRows(table, cells, colour) {
  const rows = [...grouped(cells, (cell) => (table.grain === "year" ? "" : cell.key.slice(0, 4)))].map(([year, some]) =>
    html("div", { class: "year" }, year && quiet(year), html("div", {}, some.map((cell) => untabbed(cell, colour)))),
  );
  const attributes = { class: `calendar years by-${table.grain}`, role: "group", "aria-label": `The ${table.grain}s of ${table.name}` };
  const element = html("div", attributes, rows);
  element.lastChild.lastChild.lastChild.tabIndex = 0;
  return { element, fill() {} };
}

/** A row for each day. Only the newest month starts open, as a year has 8,760 hours. The others show their tallies. */
function hourCalendar(table, cells, colour) {
  const element = html("div", { class: "calendar hours", role: "group", "aria-label": `Hours of ${table.name}` });
  const openers = new Map();
  for (const [month, hours] of grouped(cells, (cell) => cell.key.slice(0, 7))) {
    const summary = html("summary", {}, monthTitle(month), html("span", { class: "legend" }, tally(hours, colour)));
    const fold = element.appendChild(html("details", {}, summary));
    const open = () => {
      fold.open = true;
      if (fold.lastChild !== summary) return;
      fold.append(...[...grouped(hours, (cell) => cell.key.slice(8, 10))].map(([day, some]) => hoursOfDay(day, some, colour)));
      element.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
      fold.lastChild.lastChild.tabIndex = 0;
    };
    fold.addEventListener("toggle", () => fold.open && open());
    openers.set(month, open);
  }
  const unfold = (cell) => openers.get(cell.key.slice(0, 7))?.();
  unfold(cells.at(-1));
  return { element, fill() {}, unfold };
}

function hoursOfDay(day, cells, colour) {
  let column = 0;
  const buttons = cells.map((cell) => {
    // The hour that clocks repeat pushes the rest along, and the one that they skip leaves a gap.
    column = Math.max(column + 1, Number(cell.key.slice(11, 13)) + 2);
    const button = untabbed(cell, colour);
    button.style.setProperty("--column", column);
    return button;
  });
  return html("div", { class: "hours-of-day" }, quiet(String(Number(day))), buttons);
}
