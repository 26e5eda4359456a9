// The page's data, and small helpers. A "dot" is a row's position among those on the map.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const dots = data.rows.map((_, dot) => dot);

// Strings become text nodes, never markup, so users' text stays text.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const colourOf = (number) => (number < 0 ? data.noiseColour : data.palette[number % data.palette.length]);
const codeOf = (column, dot) => (column.codes ? column.codes[dot] : dot);
const cell = (column, dot) => column.values[codeOf(column, dot)];

// Never rounded to none or all.
function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.99 && share < 1) return ">99%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

function tally(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return new Map([...counts].sort((a, b) => b[1] - a[1]));
}

function asCluster(depth, [number, size, stability, confidence, anchor, typical, name, marks]) {
  const title = name || (number < 0 ? "No cluster" : `Cluster ${number}`);
  return { depth, number, size, stability, confidence, anchor, typical, name, marks, title, colour: colourOf(number) };
}

const levels = data.levels.map(({ count, labels, clusters: listed }, depth) => {
  const clusters = listed.map((fields) => asCluster(depth, fields));
  const stray = dots.filter((dot) => labels[dot] < 0).slice(0, 5);
  const noise = asCluster(depth, [-1, data.nNoise, null, null, null, stray, "", ""]);
  const byNumber = new Map([noise, ...clusters].map((cluster) => [cluster.number, cluster]));
  // A level of very many clusters lists only the largest.
  const of = (dot) => byNumber.get(labels[dot]) ?? asCluster(depth, [labels[dot], null, null, null, dot, [dot], "", ""]);
  return { depth, count, labels, clusters, noise, of };
});

const membersOf = (cluster) => dots.filter((dot) => levels[cluster.depth].labels[dot] === cluster.number);
const ancestorOf = (cluster, depth) => levels[depth].of(cluster.anchor);
