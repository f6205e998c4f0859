// What the panel says of one partition.

function detailsOf(cell) {
  const { problem, build } = cell;
  const why = cell.state === "stale" && !problem.causes.length ? reasons[cell.reason] : states[cell.state];
  return [
    html("p", {}, mark(cell.state), html("b", {}, cell.state), " ", quiet(`(${why})`)),
    cell.flags.map((flag) => html("p", {}, flagMark(flag), flags[flag])),
    problem.detail && html("p", { class: `message${cell.state === "failed" ? " error" : ""}` }, withCommands(problem.detail)),
    facts([
      ["Held up by", problem.blocker && partitionLink(...problem.blocker, true)],
      ["Expected at", problem.expectedPath && html("code", {}, problem.expectedPath)],
      ["Built without", problem.gaps.map(gapLine)],
      ["Closed", cell.state === "closed" && closeOf(cell)],
      ["Failed in run", problem.failedIn && runLink(problem.failedIn)],
      [build ? "New delivery" : "Delivered", deliveryList(problem.delivery)],
      ["Decided", problem.decisions.map((decision) => html("div", { class: "message" }, decision))],
    ]),
    causeList(cell.state === "closed" ? "Waiting behind the close" : "What has changed", problem.causes),
    problem.blocked && [
      html("h4", {}, "The blocked build"),
      facts(rowCounts(cell.table, problem.blocked, "Rows blocked")),
      rejectionList(cell.table, problem.blocked),
    ],
    verdictList("Checks on the blocked build", problem.verdict),
    html("h4", {}, build ? "Published" : "Nothing is published"),
    build && [buildFacts(cell, build), rejectionList(cell.table, build), verdictList("Checks", build.verdict)],
    cell.table.inputs.length + cell.table.readers.length > 0 && html("h4", {}, "Lineage"),
    facts([
      ["Reads", neighbours(cell, cell.table.inputs)],
      ["Read by", neighbours(cell, cell.table.readers)],
    ]),
    commandsFor(cell, problem),
  ];
}

function withCommands(message) {
  return message.split(/`(partita [^`\n]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));
}

function commandsFor(cell, problem) {
  const partition = `${cell.table.name} ${cell.key}`.trim();
  const command = (words, effect) => html("p", { class: "command" }, html("code", {}, words + branchOption), " ", quiet(effect));
  return [
    problem.isUndelivered && !branchOption && command(`partita skip ${partition} --reason "why"`, "gives up on it, if it will never come"),
    command(`partita explain ${partition}`, ""),
  ];
}

/** Only a source rejects rows. A model that gives fewer than it reads has filtered or grouped them. */
function rowCounts(table, { rows, rowsIn }, outcome) {
  if (!table.source) return [["Rows in", figure(rowsIn)], ["Rows out", figure(rows)]];
  return [["Rows read", figure(rowsIn)], ["Rows rejected", figure(rowsIn - rows)], [outcome, figure(rows)]];
}

function buildFacts(cell, build) {
  const isTodays = (cell.verifiedBy ?? cell.version) === cell.table.version;
  return facts([
    ...rowCounts(cell.table, build, "Rows published"),
    ["Incomplete", build.isIncomplete && !cell.table.source && "rows of its period were rejected or skipped upstream"],
    ["Version", [cell.version, isTodays ? "" : quiet(` (today's is ${cell.table.version})`)]],
    ["Verified by", cell.verifiedBy && [cell.verifiedBy, quiet(" (it gives the same rows)")]],
    ["Run", runLink(build.run)],
    ["Seconds", (build.milliseconds / 1000).toFixed(3)],
    ["Delivered", deliveryList(build.delivery)],
  ]);
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value && value.length !== 0);
  return known.length > 0 && html("dl", {}, known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function runLink(id) {
  const run = findRun(id);
  if (!run) return html("code", {}, id);
  const link = (kind, text) => html("a", { class: "name", href: `#-${kind}-${encodeURIComponent(id)}`, title: id }, text);
  return [link("run", id.slice(0, 8)), run.querySelector(".diff") && [" · ", link("diff", "diff")]];
}

const findRun = (id) => [...document.querySelectorAll(".run")].find((run) => run.dataset.run === id);

function partitionLink(name, key, showsState = false) {
  const cell = findCell(findTable(name), key ?? "");
  const link = html("a", { class: "name", href: cell?.link ?? tableLink(name) }, key ? `${name}/${key}` : name);
  return [link, showsState && cell && quiet(` ${cell.state}`)];
}

function gapLine([name, firstKey, periods, isSkipped]) {
  const href = findCell(findTable(name), firstKey)?.link ?? tableLink(name);
  return html("div", {}, html("a", { class: "name", href }, periods), quiet(isSkipped ? " skipped" : " not published"));
}

/** The newest close that covers it. */
function closeOf(cell) {
  return cell.table.closes.find(([lastDay]) => cell.lastDay <= lastDay)?.[1];
}

function causeList(title, causes) {
  const items = causes.map(([name, key, text, diff]) => html("li", {}, partitionLink(name, key), ` ${text}`, diff && codeDiff(diff)));
  return items.length > 0 && [html("h4", {}, title), html("ul", { class: "causes" }, items)];
}

function codeDiff(diff) {
  const lines = diff.split("\n");
  return html("pre", {}, lines.map((line) => html({ "+": "ins", "-": "del" }[line[0]] ?? "span", {}, line)));
}

function rejectionList(table, { rows, rowsIn, rejections }) {
  if (!table.source || rows === rowsIn) return null;
  const items = rejections.map(([file, count, lines, examples]) => {
    const others = lines.slice(examples.length);
    const where = `${others.length > 1 ? "lines" : "line"} ${ranges(others)}${count > lines.length ? ", …" : ""}`;
    return html(
      "li",
      {},
      examples.map((reason, at) => html("div", {}, html("code", {}, `${file}:${lines[at]}`), " ", html("span", { class: "message" }, reason))),
      others.length > 0 && html("div", { class: "quiet" }, `and ${figure(count - examples.length)} more for this reason, on ${where}`),
    );
  });
  const rest = rejections.reduce((left, [, count]) => left - count, rowsIn - rows);
  return [
    html("h4", {}, "Rejected rows"),
    html("ul", { class: "rejections" }, items),
    rest > 0 && html("p", { class: "quiet" }, `${counted(rest, "row")} not listed here. `, html("code", {}, "partita explain"), " has more."),
  ];
}

function ranges(numbers) {
  const runs = [...grouped(numbers.entries(), ([at, number]) => number - at).values()];
  return runs.map((run) => (run.length > 1 ? `${run[0][1]}–${run.at(-1)[1]}` : run[0][1])).join(", ");
}

/** Links to these tables, each with the states of the periods that overlap the cell. */
function neighbours(cell, names) {
  const order = Object.keys(states);
  return names.map((name) => {
    const near = findTable(name)?.cells.filter((each) => cell.overlaps(each)) ?? [];
    near.sort((one, other) => order.indexOf(one.state) - order.indexOf(other.state) || other.flags.length - one.flags.length);
    const tallies = [...grouped(near, (each) => each.state)].map(([state, some]) => `${figure(some.length)} ${state}`);
    const marks = [...new Set(near.flatMap((each) => each.flags))].map((flag) => flags[flag]);
    const words = [...(near.length === 1 ? [near[0].state] : tallies), ...marks].join(", ");
    return html("div", {}, html("a", { class: "name", href: near[0]?.link ?? tableLink(name) }, name), words && quiet(` ${words}`));
  });
}

function deliveryList({ count, files }) {
  const lines = files.map(({ location, bytes, sha256 }) =>
    html("div", {}, location, html("div", { class: "quiet" }, `${counted(bytes, "byte")}, SHA-256 ${sha256}…`)),
  );
  return count > files.length ? [lines, quiet(`and ${figure(count - files.length)} more`)] : lines;
}

function verdictList(title, { rows, checks }) {
  if (!checks.length) return null;
  const items = checks.map(({ check, column, severity, expected, passed, blocks, observed, examples, failingRows }) => {
    const finding = [expected && `expected ${expected}`, observed].filter(Boolean).join("; ");
    return html(
      "li",
      {},
      mark(passed ? "current" : blocks ? "failed" : "flagged"),
      html(
        "div",
        {},
        column ? `${check}(${column})` : check,
        html(
          "div",
          { class: "quiet message" },
          `${passed ? "Passed" : `Not passed (${severity})`}: ${finding}`,
          examples.length > 0 && `, such as ${examples.join(", ")}`,
        ),
        failingRows.length > 0 && html("ul", { class: "failing-rows" }, failingRows.map((row) => html("li", {}, row))),
      ),
    );
  });
  return [html("h4", {}, title, quiet(` (${counted(rows, "row")})`)), html("ul", { class: "verdict" }, items)];
}
