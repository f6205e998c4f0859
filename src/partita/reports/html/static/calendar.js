const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEK = 7;
const MONDAY_TO_EPOCH = 3;

const dayOfMonth = (cell) => Number(cell.key.slice(8));
const monthName = (key) => MONTHS[Number(key.slice(5, 7)) - 1];
const monthTitle = (key) => `${monthName(key)} ${key.slice(0, 4)}`;

/** Months that have their final size but no days yet, and the function that adds the days. */
function dayCalendar(table, cells, colour) {
  const months = [...grouped(cells, (cell) => cell.key.slice(0, 7))].map(([month, days]) => {
    return { days, element: html("div", { class: "month" }, html("span", { class: "quiet" }, monthTitle(month))) };
  });
  const attributes = { class: "calendar", role: "group", "aria-label": `Days of ${table.name}` };
  const element = html("div", attributes, months.map((month) => month.element));
  const fill = () => {
    for (const month of months) month.element.append(weekdays(), ...month.days.map((cell) => placed(cell, colour)));
    // One stop for Tab in each calendar. The arrow keys do the rest.
    element.lastChild.lastChild.tabIndex = 0;
  };
  return { element, fill };
}

function weekdays() {
  return html("span", { class: "weekdays quiet", "aria-hidden": true }, [..."MTWTFSS"].map((day) => html("i", {}, day)));
}

function placed(cell, colour) {
  const first = cell.number - dayOfMonth(cell) + 1;
  const position = ((((first + MONDAY_TO_EPOCH) % WEEK) + WEEK) % WEEK) + dayOfMonth(cell) - 1;
  const button = untabbed(cell, colour);
  button.style.gridArea = `${Math.floor(position / WEEK) + 3} / ${(position % WEEK) + 1}`;
  return button;
}

function periodButton(cell, colour) {
  const { classes, text } = cell.look(colour);
  const number = classes === "current" && cell.key && GRAINS[cell.table.grain].label(cell.key);
  const marks = colour === "state" ? cell.flags.map((flag) => ` flag-${flag}`).join("") : "";
  const attributes = { class: `mark ${classes}${marks}`, "data-day": cell.key, "aria-label": cell.description };
  return html("button", { ...attributes, type: "button", title: attributes["aria-label"] }, text || number);
}

function wholeTable(cell, colour) {
  const rows = cell.version ? counted(cell.rows, "row") : "nothing published";
  return html("label", { class: "whole" }, periodButton(cell, colour), `Whole table: ${rows}`);
}

function tally(cells, colour) {
  const order = Object.keys(states);
  const groups = [...grouped(cells, (cell) => cell.look(colour).label)];
  if (colour === "state") groups.sort(([one], [other]) => order.indexOf(one) - order.indexOf(other));
  else groups.sort(([one], [other]) => one.localeCompare(other, "en", { numeric: true }));
  const counts = groups.map(([label, some]) => {
    const { classes, text } = some[0].look(colour);
    const number = figure(some.length);
    return html("span", {}, mark(classes, text), text ? `${number} in ${label}` : `${number} ${label}`);
  });
  const flagged = colour === "state" ? cells.filter((cell) => cell.flags.length) : [];
  for (const [flag, words] of Object.entries(flags)) {
    const number = flagged.filter((cell) => cell.flags.includes(flag)).length;
    if (number) counts.push(html("span", {}, flagMark(flag), `${figure(number)} ${words}`));
  }
  return counts;
}

/** Where a key leads among a calendar's periods, if anywhere. */
function stepped(cells, from, key) {
  const { row, page } = GRAINS[from.table.grain];
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, PageUp: -page, PageDown: page }[key];
  if (key === "Home") return cells[0];
  if (key === "End") return cells.at(-1);
  if (step > 0) return cells.find((cell) => cell.number >= from.number + step) ?? cells.at(-1);
  if (step < 0) return cells.findLast((cell) => cell.number <= from.number + step) ?? cells[0];
}
