// Links into the report, and what the browser's history keeps of it.
const REMEMBERED = ["colour", "year", "table"];
let remembered = null;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Takes #TABLE, #TABLE/KEY, #TABLE/ for an unpartitioned table, #-run-ID and #-diff-ID, in any letter case. */
function follow(hash) {
  const address = decoded(hash.slice(1));
  const [, part, id] = address.match(/^-(run|diff)-(.*)/) ?? [];
  if (part) showRun(findRun(id), part);
  else if (address && !address.startsWith("-")) showTable(...address.split("/"));
  // On a phone, the sheet would cover what the link leads to.
  if (address.startsWith("-") && getComputedStyle(panel).position === "fixed") choose(null);
  remembered = chosen;
  remember();
}

function showRun(run, part) {
  if (!run) return;
  run.open = true;
  const target = (part === "diff" && run.querySelector(".diff")) || run.querySelector("summary");
  target.scrollIntoView();
  target.focus({ preventScroll: true });
}

function showTable(name, key) {
  const table = findTable(name) ?? tables.find((each) => each.name.toLowerCase() === name.toLowerCase());
  if (table) return reveal(table, findCell(table, key?.toUpperCase()));
  controls.matches.value = `No table is named ${name}`;
  section.scrollIntoView();
}

/** Puts the controls, and a period that the reader has chosen, in the history's current entry. */
function remember() {
  const view = Object.fromEntries(REMEMBERED.map((name) => [name, controls[name].value]));
  const address = chosen === remembered ? location.hash : (chosen?.link ?? "#-tables");
  remembered = chosen;
  if (address !== location.hash || JSON.stringify(view) !== JSON.stringify(history.state)) {
    history.replaceState(view, "", address || location.href);
  }
}

function recall() {
  for (const name of history.state ? REMEMBERED : []) controls[name].value = history.state[name];
}
