// The Tables section: its calendars, and the controls above them.
const DAYS_DRAWN_AT_ONCE = 2000;

const section = document.getElementById("-tables");
const controls = section.querySelector("form").elements;
const unfilled = new Map();

// Only tables near the window get their days: 55,000 buttons would take seconds.
const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && fill(entry.target)),
  { rootMargin: "600px" },
);

function fill(article) {
  unfilled.get(article)?.();
  unfilled.delete(article);
  watcher.unobserve(article);
}

function periodsShown(table) {
  const year = controls.year.value;
  return table.cells.filter((cell) => cell.key && cell.key.startsWith(year));
}

const isShown = (cell) => !cell.table.article.hidden && (!cell.key || cell.key.startsWith(controls.year.value));
const buttonOf = (cell) => cell.table.article.querySelector(`button[data-day="${cell.key}"]`);

function draw() {
  const colour = controls.colour.value;
  document.getElementById("-state-legend").hidden = colour !== "state";
  document.getElementById("-version-legend").hidden = colour !== "version";
  let drawn = 0;
  for (const table of tables) {
    drawn += drawTable(table, colour);
    if (drawn <= DAYS_DRAWN_AT_ONCE) fill(table.article);
  }
}

/** Returns how many periods it has to show. */
function drawTable(table, colour) {
  const { article } = table;
  const cells = periodsShown(table);
  const whole = table.cells.filter((cell) => !cell.key);
  const drawings = cells.length ? [GRAINS[table.grain].calendar(table, cells, colour), chart(table, cells, colour, pick)] : [];
  table.unfold = drawings[0]?.unfold;
  const parts = [...whole.map((cell) => wholeTable(cell, colour)), ...drawings.map((drawing) => drawing.element)];
  article.querySelector(".tally").replaceChildren(...tally(whole.concat(cells), colour));
  article.querySelector(".days").replaceChildren(...(parts.length ? parts : [quiet("No periods to show.")]));
  unfilled.set(article, () => {
    for (const drawing of drawings) drawing.fill();
    if (chosen?.table === table) outline(chosen);
  });
  watcher.unobserve(article);
  watcher.observe(article);
  return cells.length;
}

/** Returns the tables that match. */
function filterTables() {
  const wanted = controls.table.value.trim().toLowerCase();
  for (const table of tables) table.article.hidden = !table.name.toLowerCase().includes(wanted);
  const found = tables.filter((table) => !table.article.hidden);
  controls.matches.value = !wanted ? "" : found.length ? `${found.length} of ${counted(tables.length, "table")}` : "No table matches";
  return found;
}

/** Scrolls to a table, or to one of its periods, whatever the controls hide. */
function reveal(table, cell) {
  if (table.article.hidden) {
    controls.table.value = "";
    filterTables();
  }
  if (cell && !isShown(cell)) {
    controls.year.value = "";
    draw();
  }
  table.article.scrollIntoView();
  fill(table.article);
  choose(cell ?? null);
  if (cell) focusPeriod(cell);
  else table.article.querySelector("button:not([tabindex='-1'])")?.focus({ preventScroll: true });
}

function offerYears() {
  const years = new Set();
  for (const table of tables) for (const cell of table.cells) if (cell.key) years.add(cell.key.slice(0, 4));
  controls.year.append(...[...years].sort().map((year) => html("option", {}, year)));
  controls.year.parentElement.hidden = years.size < 2;
}
