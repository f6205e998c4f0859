function traceEdges(name) {
  for (const edge of document.querySelectorAll(".edge")) {
    edge.classList.toggle("traced", [edge.dataset.parent, edge.dataset.child].includes(name));
  }
}

function onControl(event) {
  if (event.target === controls.table) {
    filterTables();
    section.scrollIntoView();
  } else {
    draw();
  }
  if (chosen && !isShown(chosen)) choose(null);
  remember();
}

function onSearchKey(event) {
  if (event.key !== "Enter") return;
  event.preventDefault();
  const [first] = filterTables();
  if (first) reveal(first);
}

function onClick(event) {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href) return remember();
  // A link to where the address already points changes no hash.
  if (href === location.hash) follow(href);
}

section.querySelectorAll("article").forEach((article, position) => (tables[position].article = article));
tables.forEach(listenToCalendar);
listenToPanel();
for (const box of document.querySelectorAll(".lineage a")) {
  for (const type of ["pointerenter", "focus"]) box.addEventListener(type, () => traceEdges(box.dataset.name));
  for (const type of ["pointerleave", "blur"]) box.addEventListener(type, () => traceEdges(null));
}
section.addEventListener("input", onControl);
controls.table.addEventListener("keydown", onSearchKey);
addEventListener("click", onClick);
// Not at each step of a key that is held down, as browsers limit how often the history may be written.
addEventListener("keyup", remember);
addEventListener("hashchange", () => follow(location.hash));
addEventListener("beforeprint", () => [...unfilled.keys()].forEach(fill));
offerYears();
recall();
filterTables();
draw();
follow(location.hash);
