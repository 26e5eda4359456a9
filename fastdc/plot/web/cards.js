// Rows and clusters as pieces of the page. Their buttons call `explorer`.
const withRole = (role) => data.columns.filter((column) => column.role === role);
const [[textColumn], [nameColumn], detailColumns] = ["text", "name", "detail"].map(withRole);
const MAX_LINKS = 12;

const soft = (...children) => element("p", { className: "soft" }, ...children);
const swatch = (colour) => element("i", { className: "dot", style: `--c:${colour}` });
const picture = (key, alt) => data.pictures[key] && element("img", { src: data.pictures[key], alt });
const headed = (heading, body) => element("div", {}, element("h4", {}, heading), body);

// A bare number would not say what it counts.
function nameOf(dot) {
  const name = nameColumn && cell(nameColumn, dot);
  if (!name) return `row ${data.rows[dot]}`;
  return Number.isFinite(Number(name)) ? `${nameColumn.name} ${name}` : name;
}

// The first `step` items, and a button for more, so that thousands of clusters cost nothing until they are asked for.
function paged(items, step, draw, className) {
  const list = element("div", { className });
  const more = element("button", { className: "more", onclick: grow });
  function grow() {
    list.append(...items.slice(list.children.length, list.children.length + step).map(draw));
    more.textContent = `Show more (${count(items.length - list.children.length)} left)`;
    more.hidden = list.children.length === items.length;
  }
  grow();
  return element("div", {}, list, more);
}

function rowView(dot, nDetails = detailColumns.length) {
  const known = detailColumns.filter((column) => cell(column, dot)).slice(0, nDetails);
  const details = known.map((column) => `${column.name}: ${cell(column, dot)}`);
  const lead = textColumn ? cell(textColumn, dot) || "(empty)" : nameOf(dot);
  const rest = [...(textColumn ? [nameOf(dot)] : []), ...details].join(" · ");
  const words = element("div", {}, element("p", { dir: "auto" }, lead), rest && soft(rest));
  return element("div", { className: "row" }, picture(dot, ""), words);
}

const rowButton = (dot, nDetails = 4) =>
  element("button", { className: "plain", onclick: () => explorer.pick(dot, true) }, rowView(dot, nDetails));

const clusterLink = (cluster) =>
  element("button", { className: "chip", onclick: () => explorer.select(cluster, true) }, swatch(cluster.colour), cluster.title);

function clusterLine(cluster, largest, nMatches) {
  const share = cluster.size / data.nRows;
  const style = `--c:${cluster.colour};--share:${Math.min(cluster.size / largest, 1)}`;
  return element(
    "button",
    { className: "line plain", style, title: cluster.title, onclick: () => explorer.select(cluster, true) },
    element("span", { className: "name" }, swatch(cluster.colour), picture(cluster.typical[0], ""), cluster.title),
    element("span", {}, count(nMatches ?? cluster.size)),
    element("span", {}, percent(share)),
    element("span", {}, cluster.stability === null ? "–" : percent(cluster.stability)),
  );
}

function typicalRows(cluster) {
  const pictured = cluster.typical.filter((dot) => data.pictures[dot]);
  if (!pictured.length) return element("div", { className: "rows" }, cluster.typical.map((dot) => rowButton(dot)));
  const tile = (key, name, onclick) =>
    element(onclick ? "button" : "div", { className: "plain", title: name, onclick }, picture(key, name), soft(name));
  const mean = `mean ${cluster.number}`;
  return element(
    "div",
    { className: "pictures" },
    pictured.map((dot) => tile(dot, nameOf(dot), () => explorer.pick(dot, true))),
    cluster.depth === data.main && data.pictures[mean] && tile(mean, "mean", null),
  );
}

// Marks such as "CD3E in 91% (others 8%)" get a line each, with the comparison at the right.
function marksView(marks) {
  const parts = marks.split("; ").map((mark) => mark.match(/^(.*) \(([^()]*)\)$/s)?.slice(1) ?? [mark]);
  if (parts.every((part) => part.length === 1)) return element("p", { className: "marks" }, parts.join(" · "));
  const line = ([own, others]) => element("div", {}, element("span", {}, own), others && soft(others));
  return element("div", { className: "marks" }, parts.map(line));
}

function card(cluster, ...more) {
  const facts = [
    cluster.name && `Cluster ${cluster.number}`,
    cluster.size && counted(cluster.size, "row"),
    cluster.stability !== null && `stability ${percent(cluster.stability)}`,
    cluster.confidence !== null && `confidence ${percent(cluster.confidence)}`,
  ];
  const title = element("button", { className: "plain", onclick: () => explorer.select(cluster, true) }, cluster.title);
  return element(
    "article",
    { className: "card", style: `--c:${cluster.colour}` },
    element("div", { className: "top" }, element("h3", {}, title), cluster.size && element("b", {}, percent(cluster.size / data.nRows))),
    soft(facts.filter(Boolean).join(" · ")),
    cluster.marks && headed("What marks it", marksView(cluster.marks)),
    headed(cluster.number < 0 ? "Some rows" : "Typical rows", typicalRows(cluster)),
    ...more,
  );
}

function relatives(cluster) {
  if (cluster.number < 0) return [];
  const finer = levels[cluster.depth + 1]?.clusters ?? [];
  const parts = finer.filter((part) => levels[cluster.depth].labels[part.anchor] === cluster.number);
  return [
    cluster.depth > 0 && headed("Part of", clusterLink(ancestorOf(cluster, cluster.depth - 1))),
    parts.length > 1 && headed("Splits into", paged(parts, MAX_LINKS, clusterLink, "chips")),
  ];
}

// How the categories that colour the map share a cluster's dots.
function mixture(members, name, { codes, keys }) {
  const shares = [...tally(members.map((dot) => codes[dot]))].slice(0, MAX_LINKS).map(([code, size]) =>
    element("span", { className: "chip" }, swatch(keys.get(code).colour), `${keys.get(code).name} ${percent(size / members.length)}`),
  );
  return headed(`By ${name}`, element("div", { className: "chips" }, shares));
}

function nesting(level) {
  const heading = element("p", { className: "eyebrow" }, `Level ${level.depth} · ${counted(level.count, "cluster")}`);
  const path = (cluster) => levels.slice(0, level.depth + 1).map(({ labels }) => labels[cluster.anchor]);
  const byPath = (a, b) => a.path.map((number, depth) => number - b.path[depth]).find(Boolean) ?? 0;
  const sorted = level.count > 1000 ? [] : level.clusters.map((cluster) => ({ cluster, path: path(cluster) })).sort(byPath);
  const blocks = sorted.map(({ cluster }) =>
    element("i", {
      style: `flex:${cluster.size};background:${cluster.colour}`,
      title: `${cluster.title}: ${percent(cluster.size / data.nRows)}`,
      onclick: () => explorer.select(cluster, true),
    }),
  );
  return element("div", {}, heading, element("div", { className: "level" }, blocks));
}
