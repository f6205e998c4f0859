// The details panel, which is a sheet on a phone, and how focus goes into it and back.
const panel = section.querySelector("aside");
const panelButton = (name) => panel.querySelector(`[name=${name}]`);
let chosen = null;

/** Shows a partition's details; null closes them. */
function choose(cell) {
  if (chosen) buttonOf(chosen)?.removeAttribute("aria-current");
  chosen = cell;
  panel.classList.toggle("open", Boolean(cell));
  panel.querySelector("h3").textContent = cell?.name ?? "";
  document.getElementById("-details").replaceChildren(html("div", {}, cell && detailsOf(cell)));
  panel.scrollTop = 0;
  if (!cell) return expand(false);
  panelButton("previous").hidden = panelButton("next").hidden = !cell.key;
  fill(cell.table.article);
  outline(cell);
}

/** The reader's own choice, which the sheet must not cover. */
function pick(cell) {
  choose(cell);
  buttonOf(cell).scrollIntoView({ block: "nearest" });
}

function outline(cell) {
  if (cell.key) cell.table.unfold?.(cell);
  const button = buttonOf(cell);
  if (!button) return;
  button.setAttribute("aria-current", "true");
  if (cell.key) cell.table.article.querySelector(".calendar [tabindex='0']").tabIndex = -1;
  button.tabIndex = 0;
}

function focusPeriod(cell) {
  fill(cell.table.article);
  if (cell.key) cell.table.unfold?.(cell);
  buttonOf(cell).focus({ preventScroll: true });
  buttonOf(cell).scrollIntoView({ block: "nearest" });
}

function close() {
  const cell = chosen;
  choose(null);
  if (cell) focusPeriod(cell);
}

function expand(isExpanded) {
  panel.classList.toggle("expanded", isExpanded);
  panelButton("expand").setAttribute("aria-expanded", isExpanded);
}

function listenToCalendar(table) {
  const cellAt = (event) => findCell(table, event.target.dataset.day);
  table.article.addEventListener("click", (event) => {
    if (!cellAt(event)) return;
    pick(cellAt(event));
    // Enter and Space give a click that no pointer made.
    if (!event.pointerType) panel.focus({ preventScroll: true });
  });
  table.article.addEventListener("keydown", (event) => {
    const cell = cellAt(event);
    if (!cell || event.altKey) return;
    const next = cell.key && stepped(periodsShown(table), cell, event.key);
    if (next) {
      event.preventDefault();
      choose(next);
      focusPeriod(next);
    } else if (cell === chosen && event.key === "Tab" && !event.shiftKey) {
      event.preventDefault();
      panel.focus({ preventScroll: true });
    }
  });
}

/** To the keyboard, the panel lies just after the chosen period. */
function leavePanel(event) {
  if (event.key !== "Tab" || !chosen) return;
  const stops = [...panel.querySelectorAll("a, button")].filter((each) => each.checkVisibility());
  if (event.shiftKey && [panel, stops[0]].includes(event.target)) {
    event.preventDefault();
    focusPeriod(chosen);
  } else if (!event.shiftKey && event.target === stops.at(-1)) {
    focusPeriod(chosen);
  }
}

function listenToPanel() {
  for (const [name, key] of [["previous", "ArrowLeft"], ["next", "ArrowRight"]]) {
    panelButton(name).addEventListener("click", () => pick(stepped(periodsShown(chosen.table), chosen, key)));
  }
  panelButton("expand").addEventListener("click", () => expand(!panel.classList.contains("expanded")));
  panelButton("close").addEventListener("click", close);
  panel.addEventListener("keydown", leavePanel);
  addEventListener("keydown", (event) => event.key === "Escape" && event.target !== controls.table && close());
}
