// What the reader has chosen, and the parts of the page that follow from it.
const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

class Explorer {
  level = levels[data.main];
  cluster = null;
  dot = null;
  category = null;
  found = null;
  map = new DotMap(byId("map"), (cluster) => this.select(cluster, true));

  setLevel(level) {
    this.level = level;
    this.cluster = this.dot === null ? null : level.of(this.dot);
    [...byId("levels").children].forEach((button, depth) => button.setAttribute("aria-pressed", depth === level.depth));
    this.recolour();
    this.search();
  }

  recolour() {
    const { name, make } = colourings[byId("colour").selectedIndex];
    this.colouring = { name, ...make(this.level) };
    this.category = null;
    this.showLegend();
  }

  // A row or a cluster's name matches if it holds every word.
  search() {
    const words = folded(byId("search").value).split(/\s+/).filter(Boolean);
    const matches = (text) => words.every((word) => text.includes(word));
    this.found = null;
    if (words.length) {
      const searched = data.columns.filter((column) => column.scale !== "numbers" || column === nameColumn);
      this.texts ??= dots.map((dot) => folded([nameOf(dot), ...searched.map((column) => cell(column, dot))].join("\n")));
      const rows = dots.filter((dot) => matches(this.texts[dot]));
      const counts = tally(rows.map((dot) => this.level.labels[dot]));
      const wording = (cluster) => folded(`${cluster.name}\n${cluster.marks}\ncluster ${cluster.number}`);
      const named = new Set(this.level.clusters.filter((cluster) => matches(wording(cluster))));
      const nMatches = (cluster) => counts.get(cluster.number) ?? 0;
      const clusters = this.level.clusters
        .filter((cluster) => named.has(cluster) || nMatches(cluster))
        .sort((a, b) => named.has(b) - named.has(a) || nMatches(b) - nMatches(a));
      const lit = rows.length ? rows : dots.filter((dot) => named.has(this.level.of(dot)));
      this.found = { rows, clusters, nMatches, lit };
    }
    byId("cards").replaceChildren(paged(this.listed(), 12, (cluster) => card(cluster), "cards"));
    this.show();
  }

  listed() {
    return this.found?.clusters ?? this.level.clusters;
  }

  select(cluster, goThere = false, dot = null) {
    if (cluster && cluster.depth !== this.level.depth) this.setLevel(levels[cluster.depth]);
    Object.assign(this, { cluster, dot });
    this.show();
    if (!goThere) return;
    this.map.frame(membersOf(cluster));
    if (dot !== null) this.map.look(data.xs[dot], data.ys[dot], this.map.zoom);
    byId("frame").scrollIntoView({ block: "nearest" });
  }

  pick(dot, goThere = false) {
    this.select(dot === null ? null : this.level.of(dot), goThere, dot);
  }

  clear() {
    this.select(null);
    this.map.reset();
  }

  show() {
    const { cluster, category, colouring } = this;
    const members = cluster && membersOf(cluster);
    let chosen = members ?? this.found?.lit;
    if (category !== null) chosen = (chosen ?? dots).filter((dot) => colouring.codes[dot] === category);
    const lit = chosen ? new Uint8Array(dots.length) : null;
    for (const dot of chosen ?? []) lit[dot] = 1;
    const named = cluster?.number >= 0 ? [cluster, ...this.listed()] : this.listed();
    this.map.show({ colours: colouring.colours, lit, named, ringed: this.dot });
    byId("side").replaceChildren(...(cluster ? this.details(members) : this.list()).filter(Boolean));
    byId("side").scrollTop = 0;
  }

  list() {
    const { found, level } = this;
    const clusters = found || !data.nNoise ? this.listed() : [...level.clusters, level.noise];
    const hasMatches = found?.rows.length > 0;
    const headings = ["Cluster", hasMatches ? "Found" : "Rows", "Share", "Stability"].map((text) => element("span", {}, text));
    const line = (cluster) => clusterLine(cluster, level.clusters[0].size, hasMatches ? found.nMatches(cluster) : null);
    const status = found && `${counted(found.rows.length, "row")} on the map and ${counted(clusters.length, "cluster")} match.`;
    const table = element("div", { className: level.depth === data.main ? "" : "unrated" },
      element("div", { className: "line headings" }, headings), paged(clusters, found ? 8 : 200, line, "lines"));
    return [
      status && element("p", { className: "soft", role: "status" }, status),
      clusters.length > 0 && table,
      level.count > level.clusters.length && soft(`Only the ${count(level.clusters.length)} largest are listed.`),
      hasMatches && headed("Matching rows", paged(found.rows, 20, (dot) => rowButton(dot), "rows")),
    ];
  }

  details(members) {
    const { cluster, colouring, dot } = this;
    const pictured = members.filter((member) => data.pictures[member]);
    const thumbnail = (member) =>
      element("button", { className: "plain", title: nameOf(member), onclick: () => this.pick(member) }, picture(member, nameOf(member)));
    const others = pictured.length ? paged(pictured, 30, thumbnail, "pictures") : paged(members, 10, (member) => rowButton(member), "rows");
    return [
      element("button", { id: "back", onclick: () => this.clear() }, this.found ? "← All matches" : "← All clusters"),
      dot !== null && element("div", { id: "picked" }, rowView(dot)),
      card(cluster, colouring.keys && mixture(members, colouring.name, colouring), relatives(cluster), headed("On the map", others)),
    ];
  }

  showLegend() {
    const { keys, range } = this.colouring;
    const key = ({ code, name, colour }) =>
      element("button", { className: "chip", ariaPressed: code === this.category, onclick: () => this.isolate(code) }, swatch(colour), name);
    const end = (number) => element("span", {}, number.toLocaleString("en-US", { maximumSignificantDigits: 4 }));
    const ramp = element("i", { className: "ramp", style: `background:linear-gradient(90deg,${VIRIDIS.map((rgb) => `rgb(${rgb})`)})` });
    const sorted = [...(keys?.values() ?? [])].sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    byId("legend").replaceChildren(...(range ? [end(range[0]), ramp, end(range[1])] : sorted.map(key)));
  }

  isolate(code) {
    this.category = code === this.category ? null : code;
    this.showLegend();
    this.show();
  }

  hover(dot) {
    const tip = byId("tooltip");
    tip.hidden = dot === null;
    if (dot === null) return;
    const cluster = this.level.of(dot);
    const column = data.columns.find(({ name, role }) => role === "colour" && name === this.colouring.name);
    const heading = element("p", {}, swatch(cluster.colour), element("b", {}, cluster.title));
    tip.replaceChildren(heading, rowView(dot, 8), column ? soft(`${column.name}: ${cell(column, dot)}`) : "");
    const beside = (at, size, room) => Math.max(at + 14 + size > room ? at - 14 - size : at + 14, 0);
    const [x, y] = this.map.placeOf(dot);
    tip.style.translate = `${beside(x, tip.offsetWidth, this.map.width)}px ${beside(y, tip.offsetHeight, this.map.height)}px`;
  }
}

const explorer = new Explorer();
byId("colour").append(...colourings.map(({ name }) => element("option", {}, name)));
explorer.setLevel(explorer.level);

listenTo(explorer.map, { onHover: (dot) => explorer.hover(dot), onPick: (dot) => explorer.pick(dot) });
[...byId("levels").children].forEach((button, depth) => (button.onclick = () => explorer.setLevel(levels[depth])));
byId("colour").onchange = () => (explorer.recolour(), explorer.show());
byId("search").oninput = () => (explorer.clear(), explorer.search());
byId("zoom-in").onclick = () => explorer.map.move(2);
byId("zoom-out").onclick = () => explorer.map.move(1 / 2);
byId("zoom-reset").onclick = () => explorer.map.reset();
byId("export").onclick = download;
addEventListener("keydown", (event) => event.key === "Escape" && explorer.clear());

byId("nesting").append(...levels.map(nesting));
byId("strangest").append(...data.strangest.map((dot) => element("div", {}, rowButton(dot, 8), clusterLink(levels[data.main].of(dot)))));
byId("shortened").append(
  data.cutAt === null ? "" : `Long texts are cut to ${count(data.cutAt)} characters, for the search too. `,
  data.nDropped ? `${counted(data.nDropped, "column")} did not fit in the page.` : "",
);
