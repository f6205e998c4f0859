// Unpacks what packing.py wrote. The scripts are joined into one module, in the order that page.py gives.
const { states, flags, reasons, branchOption, tables, pool } = JSON.parse(document.getElementById("-data").textContent);
const DAY_MS = 86_400_000;
const VERSION_COLOURS = 6;

const isoDay = (number) => new Date(number * DAY_MS).toISOString().slice(0, 10);
const figure = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const tableLink = (name) => `#${encodeURIComponent(name)}`;

const isoDays = new Map();

class Cell {
  constructor(table, packed, position) {
    this.table = table;
    this.packed = packed;
    if (Array.isArray(packed[0])) {
      [this.key, this.firstDay, this.lastDay] = packed[0];
      this.number = position;
    } else {
      this.number = this.firstDay = this.lastDay = packed[0];
      // Tables share their days, and formatting a date is the slowest part of loading.
      if (!isoDays.has(this.number)) isoDays.set(this.number, this.number === null ? "" : isoDay(this.number));
      this.key = isoDays.get(this.number);
    }
    [this.state, this.reason, this.version, this.verifiedBy, this.flags] = pool[packed[1]];
    this.rows = packed[4];
  }

  get name() {
    return this.key ? `${this.table.name}/${this.key}` : this.table.name;
  }

  overlaps(other) {
    if (!this.key || !other.key || this.table.grain === other.table.grain) return this.key === other.key || !other.key;
    return this.firstDay <= other.lastDay && other.firstDay <= this.lastDay;
  }

  get link() {
    return `${tableLink(this.table.name)}/${this.key}`;
  }

  get description() {
    const published = this.version ? [this.version, counted(this.rows, "row")] : [];
    const remarks = [this.verifiedBy && `verified by ${this.verifiedBy}`, ...this.flags.map((flag) => flags[flag])];
    return `${this.name}: ${[this.state, ...published, ...remarks].filter(Boolean).join(", ")}`;
  }

  get problem() {
    const [detail, failedIn, blocked, checks, files, decisions, causes, gaps, ...absence] = pool[this.packed[2]];
    const [blocker, expectedPath, isUndelivered] = absence;
    return {
      ...{ detail, failedIn, decisions, gaps, blocker, expectedPath, isUndelivered },
      blocked: blocked && { rows: blocked[0], rowsIn: blocked[1], rejections: blocked[2] },
      verdict: unpackVerdict(checks),
      delivery: unpackDelivery(files),
      causes: causes.map((number) => pool[number]),
    };
  }

  get build() {
    if (!this.version) return null;
    const [run, rows, rowsIn, milliseconds, origin, ...checks] = this.packed.slice(3);
    const [files, rejections, isIncomplete] = pool[origin];
    const delivery = unpackDelivery(files);
    return { run: pool[run], rows, rowsIn, milliseconds, delivery, rejections, isIncomplete, verdict: unpackVerdict(checks) };
  }

  /** Its classes, its text and its name in a legend, when coloured by "state" or by "version". */
  look(colour) {
    if (colour === "state") return { classes: this.state, text: "", label: this.state };
    if (!this.version) return { classes: "missing", text: "", label: "not published" };
    const shade = (Number(this.version.slice(1)) - 1) % VERSION_COLOURS;
    return {
      classes: `version version-${shade}${this.verifiedBy ? " verified" : ""}`,
      text: this.version,
      label: this.verifiedBy ? `${this.version}, verified by ${this.verifiedBy}` : this.version,
    };
  }
}

function unpackVerdict([rows, ...numbers]) {
  const checks = [];
  for (let at = 0; at < numbers.length; at += 2) {
    const [check, column, severity, expected] = pool[numbers[at]];
    const [passed, blocks, observed, examples, failingRows] = pool[numbers[at + 1]];
    checks.push({ check, column, severity, expected, passed, blocks, observed, examples, failingRows });
  }
  return { rows, checks };
}

function unpackDelivery([count, ...files]) {
  return { count, files: files.map(([location, bytes, sha256]) => ({ location, bytes, sha256 })) };
}

for (const table of tables) table.cells = table.cells.map((packed, position) => new Cell(table, packed, position));

const findTable = (name) => tables.find((table) => table.name === name);
const findCell = (table, key) => table?.cells.find((cell) => cell.key === key);
