const CHART_HEIGHT = 100;
const FEWEST_SLOTS = 14;
const MOST_BARS_WITH_GAPS = 150;

function barClasses(cell, colour) {
  const { classes } = cell.look(colour);
  return colour === "state" && cell.flags.includes("rejects") ? `${classes} flag-rejects` : classes;
}

/**
 * Rows per period, on a scale that starts at zero. A strip below the axis marks the periods with no rows to draw.
 * Like a calendar, it has its final size at once, and its bars when it is filled.
 */
function chart(table, cells, colour, choose) {
  const most = cells.reduce((rows, cell) => Math.max(rows, cell.rows ?? 0), 0);
  const slots = Math.max(cells.length, FEWEST_SLOTS);
  const width = cells.length > MOST_BARS_WITH_GAPS ? 1 : 0.75;
  const bar = (at) => {
    const { rows } = cells[at];
    if (!rows) return `M${at} ${CHART_HEIGHT + 3}h${width}v5h-${width}z`;
    return `M${at} ${CHART_HEIGHT}h${width}v-${Math.max(1, (rows / most) * CHART_HEIGHT).toFixed(1)}h-${width}z`;
  };
  const plot = svg(
    "svg",
    {
      viewBox: `0 0 ${slots} ${CHART_HEIGHT + 8}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Rows per ${table.grain} of ${table.name}: at most ${figure(most)}`,
    },
    svg("path", { class: "axis", d: `M0 0H${slots}M0 ${CHART_HEIGHT}H${slots}` }),
  );
  const pointedAt = (event) => {
    const box = plot.getBoundingClientRect();
    return cells[Math.floor(((event.clientX - box.left) / box.width) * slots)];
  };
  const reading = html("span");
  const read = (cell) => {
    reading.textContent = cell ? `${cell.key}: ${cell.version ? counted(cell.rows, "row") : cell.state}` : `rows per ${table.grain}`;
  };
  read();
  plot.addEventListener("pointermove", (event) => read(pointedAt(event)));
  plot.addEventListener("pointerleave", () => read());
  plot.addEventListener("click", (event) => pointedAt(event) && choose(pointedAt(event)));
  const ends = html("div", { class: "quiet" }, [...new Set([cells[0].key, cells.at(-1).key])].map((key) => html("span", {}, key)));
  ends.style.width = `${(100 * cells.length) / slots}%`;
  const caption = html("figcaption", { class: "quiet" }, html("span", {}, most ? figure(most) : "no rows"), reading);
  const fill = () => {
    const bars = [...grouped(cells.keys(), (at) => barClasses(cells[at], colour))];
    plot.prepend(...bars.map(([classes, places]) => svg("path", { class: classes, d: places.map(bar).join("") })));
  };
  return { element: html("figure", {}, caption, plot, ends), fill };
}
