function detailsOf(cell) {
  const { problem, build } = cell;
  const explain = `partita explain ${cell.table.name} ${cell.key}`.trim();
  const why = cell.reason ? `${cell.reason}: ${reasons[cell.reason]}` : states[cell.state];
  return [
    html("h3", { class: "name" }, cell.name),
    html("p", {}, mark(cell.state), html("b", {}, cell.state), " ", quiet(`(${why})`)),
    problem.detail && html("p", { class: `message${cell.state === "failed" ? " error" : ""}` }, withCommands(problem.detail)),
    facts([
      ["Failed in run", problem.failedIn && runLink(problem.failedIn)],
      [build ? "New delivery" : "Delivered", deliveryList(problem.delivery)],
      ["Reads", inputLinks(cell)],
      ["Decided", problem.decisions.map((decision) => html("div", { class: "message" }, decision))],
    ]),
    verdictList("Checks on the blocked build", problem.verdict),
    html("h4", {}, build ? "Published" : "Nothing is published"),
    build && [buildFacts(cell, build), verdictList("Checks", build.verdict)],
    html("p", { class: "command" }, html("code", {}, explain)),
  ];
}

function withCommands(message) {
  return message.split(/`(partita [^`\n]+)`/).map((part, at) => (at % 2 ? html("code", {}, part) : part));
}

function buildFacts(cell, build) {
  const isTodays = (cell.verifiedBy ?? cell.version) === cell.table.version;
  return facts([
    ["Version", [cell.version, isTodays ? "" : quiet(` (today's is ${cell.table.version})`)]],
    ["Verified by", cell.verifiedBy && [cell.verifiedBy, quiet(" (it gives the same rows)")]],
    ["Run", runLink(build.run)],
    ["Rows in", figure(build.rowsIn)],
    ["Rows out", figure(build.rows)],
    [cell.table.source ? "Rows rejected" : "Rows dropped", figure(build.rowsDropped)],
    ["Seconds", (build.milliseconds / 1000).toFixed(3)],
    ["Delivered", deliveryList(build.delivery)],
  ]);
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value && value.length !== 0);
  return html("dl", {}, known.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function runLink(id) {
  const href = linkToRun(id);
  return findRun(href) ? html("a", { class: "name", href, title: id }, id.slice(0, 8)) : html("code", {}, id);
}

const linkToRun = (id) => `#-run-${encodeURIComponent(id)}`;
const findRun = (link) => [...document.querySelectorAll(".run")].find((run) => linkToRun(run.dataset.run) === link);

function inputLinks(cell) {
  return cell.table.inputs.map((name) => {
    const order = Object.keys(states);
    const read = findTable(name)?.cells.filter((each) => cell.overlaps(each)) ?? [];
    read.sort((one, other) => order.indexOf(one.state) - order.indexOf(other.state));
    const link = html("a", { class: "name", href: read[0]?.link ?? `#${encodeURIComponent(name)}` }, name);
    const tallies = [...grouped(read, (each) => each.state)].map(([state, some]) => `${figure(some.length)} ${state}`);
    return html("div", {}, link, read.length > 0 && quiet(` ${read.length > 1 ? tallies.join(", ") : read[0].state}`));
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
  const items = checks.map(({ check, column, severity, expected, passed, blocks, observed, examples }) => {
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
      ),
    );
  });
  return [html("h4", {}, title, quiet(` (${counted(rows, "row")})`)), html("ul", { class: "verdict" }, items)];
}
