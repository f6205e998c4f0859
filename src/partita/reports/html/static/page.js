const DAYS_DRAWN_AT_ONCE = 2000;

const section = document.getElementById("-tables");
const control = (name) => section.querySelector(`[name=${name}]`);
const panel = section.querySelector("aside");
const unfilled = new Map();
let chosen = null;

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
  const year = control("year").value;
  return table.cells.filter((cell) => cell.key && cell.key.startsWith(year));
}

function draw() {
  const colour = section.querySelector("[name=colour]:checked").value;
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
  const whole = table.cells.filter((cell) => !cell.key).map((cell) => wholeTable(cell, colour));
  const calendar = cells.length ? GRAINS[table.grain].calendar(table, cells, colour) : null;
  table.unfold = calendar?.unfold;
  const parts = calendar ? [...whole, calendar.element, chart(table, cells, colour, choose)] : whole;
  article.querySelector(".tally").replaceChildren(...tally(table.cells, colour));
  article.querySelector(".days").replaceChildren(...(parts.length ? parts : [quiet("No periods to show.")]));
  unfilled.set(article, () => {
    calendar?.fill();
    if (chosen?.table === table) outline(chosen);
  });
  watcher.unobserve(article);
  watcher.observe(article);
  return cells.length;
}

const buttonOf = (cell) => cell.table.article.querySelector(`button[data-day="${cell.key}"]`);

function outline(cell) {
  if (cell.key) cell.table.unfold?.(cell);
  const button = buttonOf(cell);
  if (!button) return;
  button.setAttribute("aria-current", "true");
  if (cell.key) cell.table.article.querySelector(".calendar [tabindex='0']").tabIndex = -1;
  button.tabIndex = 0;
}

/** Shows a partition's details; null closes them. */
function choose(cell) {
  if (chosen) buttonOf(chosen)?.removeAttribute("aria-current");
  chosen = cell;
  panel.classList.toggle("open", Boolean(cell));
  panel.querySelector("button").hidden = !cell;
  document.getElementById("-details").replaceChildren(html("div", {}, cell && detailsOf(cell)));
  panel.scrollTop = 0;
  if (!cell) return;
  fill(cell.table.article);
  outline(cell);
}

function close() {
  const button = chosen && buttonOf(chosen);
  choose(null);
  button?.focus({ preventScroll: true });
}

function filterTables() {
  const wanted = control("table").value.trim().toLowerCase();
  for (const table of tables) table.article.hidden = !table.name.toLowerCase().includes(wanted);
}

function reveal(table, cell) {
  if (table.article.hidden) {
    control("table").value = "";
    filterTables();
  }
  if (cell?.key && !cell.key.startsWith(control("year").value)) {
    control("year").value = "";
    draw();
  }
  table.article.scrollIntoView();
  fill(table.article);
  if (cell) choose(cell);
  (cell ? buttonOf(cell) : table.article.querySelector("button:not([tabindex='-1'])"))?.focus({ preventScroll: !cell });
}

/** Takes #TABLE, #TABLE/KEY, #TABLE/ for an unpartitioned table, and #-run-ID. */
function follow(hash) {
  const run = findRun(hash);
  if (run) {
    run.open = true;
    run.scrollIntoView();
    run.querySelector("summary").focus({ preventScroll: true });
  }
  const [name, key] = hash.slice(1).split("/");
  const table = tables.find((each) => encodeURIComponent(each.name) === name);
  if (table) reveal(table, findCell(table, key?.replace(/%2B/gi, "+").replace(/%3A/gi, ":")));
}

function listenTo(table) {
  const cellAt = (event) => findCell(table, event.target.dataset.day);
  table.article.addEventListener("click", (event) => cellAt(event) && choose(cellAt(event)));
  table.article.addEventListener("keydown", (event) => {
    const next = cellAt(event)?.key && !event.altKey && stepped(periodsShown(table), cellAt(event), event.key);
    if (!next) return;
    event.preventDefault();
    choose(next);
    buttonOf(next).focus();
  });
}

function traceEdges(name) {
  for (const edge of document.querySelectorAll(".edge")) {
    edge.classList.toggle("traced", [edge.dataset.parent, edge.dataset.child].includes(name));
  }
}

function offerYears() {
  const years = [...new Set(tables.flatMap((table) => table.cells.map((cell) => cell.key.slice(0, 4))))].filter(Boolean).sort();
  control("year").append(...years.map((year) => html("option", {}, year)));
  control("year").parentElement.hidden = years.length < 2;
}

section.querySelectorAll("article").forEach((article, position) => (tables[position].article = article));
tables.forEach(listenTo);
for (const box of document.querySelectorAll(".lineage a")) {
  for (const type of ["pointerenter", "focus"]) box.addEventListener(type, () => traceEdges(box.dataset.name));
  for (const type of ["pointerleave", "blur"]) box.addEventListener(type, () => traceEdges(null));
}
section.addEventListener("change", (event) => event.target !== control("table") && draw());
control("table").addEventListener("input", filterTables);
panel.querySelector("button").addEventListener("click", close);
addEventListener("keydown", (event) => event.key === "Escape" && close());
addEventListener("hashchange", () => follow(location.hash));
// A link to where the address already points changes no hash.
addEventListener("click", (event) => event.target.closest("a")?.getAttribute("href") === location.hash && follow(location.hash));
addEventListener("beforeprint", () => [...unfilled.keys()].forEach(fill));
offerYears();
draw();
follow(location.hash);
