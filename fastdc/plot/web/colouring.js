// The ways to colour the map. Each has a name and a colour for each dot; categories also have keys, and numbers a range.
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [240, 219, 35]];

function shade(share) {
  const place = Math.min(Math.max(share, 0), 1) * (VIRIDIS.length - 1);
  const at = Math.min(Math.floor(place), VIRIDIS.length - 2);
  return `rgb(${VIRIDIS[at].map((low, part) => Math.round(low + (VIRIDIS[at + 1][part] - low) * (place - at)))})`;
}

function byNumbers(numbers) {
  const known = Float64Array.from(numbers.filter(Number.isFinite)).sort();
  // A few far values would leave the rest in one colour.
  const tail = Math.floor(known.length / 100);
  const trimmed = known[tail] < known.at(-1 - tail) ? tail : 0;
  const [low, high] = [known[trimmed] ?? 0, known.at(-1 - trimmed) ?? 0];
  const colour = (number) => (Number.isFinite(number) ? shade((number - low) / (high - low || 1)) : data.noiseColour);
  return { colours: numbers.map(colour), range: [low, high] };
}

function byCategories(column) {
  const codes = dots.map((dot) => codeOf(column, dot));
  const keys = new Map();
  for (const code of tally(codes).keys()) {
    const name = column.values[code];
    keys.set(code, { code, name: name || "missing", colour: colourOf(name ? keys.size : -1) });
  }
  return { colours: codes.map((code) => keys.get(code).colour), codes, keys };
}

const byColumn = (column) =>
  column.scale === "categories" ? byCategories(column) : byNumbers(dots.map((dot) => parseFloat(cell(column, dot))));

const colourings = [
  { name: "cluster", make: (level) => ({ colours: level.labels.map(colourOf) }) },
  ...data.columns.filter((column) => column.scale).map((column) => ({ name: column.name, make: () => byColumn(column) })),
  { name: "confidence", make: () => byNumbers(data.confidences.map((hundredths) => hundredths / 100)) },
];
