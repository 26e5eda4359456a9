// The map's coordinates as a CSV file.
const FORMULA = new RegExp(`^(?:${data.formula})`);

// An apostrophe keeps a spreadsheet from running text as a formula.
const asField = (value) =>
  typeof value === "number" ? value : `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;

function download() {
  const main = levels[data.main];
  const fields = new Map([
    ["row", (dot) => data.rows[dot]],
    ["x", (dot) => data.xs[dot] / data.grid],
    ["y", (dot) => data.ys[dot] / data.grid],
    ["cluster", (dot) => main.labels[dot]],
    ["cluster_name", (dot) => main.of(dot).name],
    ...(levels.length > 1 ? levels : []).map((level) => [`level_${level.depth}`, (dot) => level.labels[dot]]),
  ]);
  for (const column of data.columns) {
    let name = column.name;
    while (fields.has(name)) name = `input_${name}`;
    fields.set(name, (dot) => cell(column, dot));
  }
  const lines = [[...fields.keys()], ...dots.map((dot) => [...fields.values()].map((field) => field(dot)))];
  const file = new Blob(lines.map((line) => `${line.map(asField).join(",")}\r\n`), { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "map.csv" }).click();
}
