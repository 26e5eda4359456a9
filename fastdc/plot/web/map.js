// The map: dots on a canvas, and clusters' names as buttons above it.
const MAX_ZOOM = 200;
const MAX_NAMES = 80;
const NAME_WIDTH = 140;
const GAP = 6;
const MARGIN = 26;
const MAX_STRETCH = data.isLaidOut ? 1.6 : 1; // a layout may widen to fill the screen, but true positions may not

class DotMap {
  constructor(box, onName) {
    Object.assign(this, { box, onName, canvas: box.querySelector("canvas"), tags: new Map(), shownTags: [] });
    this.context = this.canvas.getContext("2d");
    this.whole = DotMap.bounds(dots);
    // Rows often come sorted by group. In a scrambled order, no group hides another.
    this.order = dots.toSorted((a, b) => ((a * 0.618034) % 1) - ((b * 0.618034) % 1));
    this.measure();
    this.reset();
    new ResizeObserver(() => (this.measure(), this.draw())).observe(box);
  }

  static bounds(chosen, trimmed = 0) {
    const [xs, ys] = [data.xs, data.ys].map((all) => Float64Array.from(chosen, (dot) => all[dot]).sort());
    const tail = Math.floor(trimmed * chosen.length);
    const [left, right, bottom, top] = [xs[tail], xs.at(-1 - tail), ys[tail], ys.at(-1 - tail)];
    return { x: (left + right) / 2, y: (bottom + top) / 2, width: right - left || 1, height: top - bottom || 1 };
  }

  measure() {
    [this.width, this.height] = [this.box.clientWidth, this.box.clientHeight];
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    const fill = (this.width - 4 * MARGIN) / this.whole.width / ((this.height - 2 * MARGIN) / this.whole.height);
    this.stretch = Math.min(Math.max(fill, 1), MAX_STRETCH);
    this.unit = this.scaleFor(this.whole);
  }

  scaleFor({ width, height }) {
    return Math.min((this.width - 2 * MARGIN) / width / this.stretch, (this.height - 2 * MARGIN) / height);
  }

  placeOf(dot) {
    const scale = this.unit * this.zoom;
    const [right, up] = [(data.xs[dot] - this.x) * scale * this.stretch, (data.ys[dot] - this.y) * scale];
    return [this.width / 2 + right, this.height / 2 - up];
  }

  // The view never leaves the dots' bounds, and at the least zoom it holds them all.
  look(x, y, zoom) {
    this.zoom = Math.min(Math.max(zoom, 1), MAX_ZOOM);
    const slack = Math.min(this.zoom - 1, 1) / 2;
    const within = (value, middle, span) => Math.min(Math.max(value, middle - slack * span), middle + slack * span);
    this.x = within(x, this.whole.x, this.whole.width);
    this.y = within(y, this.whole.y, this.whole.height);
    this.box.classList.toggle("zoomed", this.zoom > 1);
    this.drawSoon();
  }

  reset() {
    this.look(this.whole.x, this.whole.y, 1);
  }

  // Multiplies the zoom, and carries the spot under the pixel `from` to the pixel `to`.
  move(factor, from = [this.width / 2, this.height / 2], to = from) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MAX_ZOOM);
    const shift = (axis, middle) => ((from[axis] - middle) / this.zoom - (to[axis] - middle) / zoom) / this.unit;
    this.look(this.x + shift(0, this.width / 2) / this.stretch, this.y - shift(1, this.height / 2), zoom);
  }

  frame(chosen) {
    const bounds = DotMap.bounds(chosen, 0.05);
    this.look(bounds.x, bounds.y, Math.min(this.scaleFor(bounds) / this.unit / 2, 5));
  }

  // `lit` says for each dot whether it stands out, or is null if all do. `named` are clusters, the first most wanted.
  show({ colours, lit, named, ringed }) {
    Object.assign(this, { colours, lit, named, ringed });
    this.drawSoon();
  }

  nearest([x, y], reach) {
    let [best, least] = [null, Infinity];
    for (const dot of dots) {
      const [dotX, dotY] = this.placeOf(dot);
      const distance = Math.hypot(dotX - x, dotY - y);
      // Within reach, a dot that stands out wins, and then one that has a picture.
      const cost = distance + (this.lit && !this.lit[dot] ? reach : 0) + (data.pictures[dot] ? 0 : reach / 2);
      if (distance <= reach && cost < least) [best, least] = [dot, cost];
    }
    return best;
  }

  drawSoon() {
    this.waiting ||= requestAnimationFrame(() => ((this.waiting = null), this.draw()));
  }

  draw() {
    const { context, width, height, lit } = this;
    const room = Math.min(width, height) / Math.sqrt(dots.length);
    const radius = Math.min(Math.max(0.3 * room, 1.2) * Math.sqrt(this.zoom), 5);
    const circle = (dot, size) => {
      const [x, y] = this.placeOf(dot);
      context.beginPath();
      if (x > -size && x < width + size && y > -size && y < height + size) context.arc(x, y, size, 0, 2 * Math.PI);
    };
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    const bright = lit ? this.order.filter((dot) => lit[dot]) : this.order;
    const faint = lit ? this.order.filter((dot) => !lit[dot]) : [];
    const brightRadius = bright.length < dots.length / 10 ? Math.max(radius, 2.5) : radius;
    for (const [layer, opacity, size] of [[faint, 0.1, radius], [bright, 0.8, brightRadius]]) {
      context.globalAlpha = opacity;
      for (const dot of layer) {
        context.fillStyle = this.colours[dot];
        circle(dot, size);
        context.fill();
      }
    }
    if (this.ringed !== null) {
      Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: "#1b2230" });
      circle(this.ringed, radius + 5);
      context.stroke();
    }
    this.placeNames();
  }

  // A name is left out where it would cover an earlier one, so zooming in brings more.
  placeNames() {
    for (const tag of this.shownTags) tag.hidden = true;
    this.shownTags = [];
    const taken = [];
    for (const cluster of this.named) {
      const [x, y] = this.placeOf(cluster.anchor);
      if (x < 0 || x > this.width || y < 0 || y > this.height) continue;
      const [width, height] = (cluster.tagSize ??= this.tagSize(cluster));
      const left = Math.min(Math.max(x - width / 2, 2), this.width - width - 2);
      const top = Math.max(y - height - 2, 2);
      const covers = (other) =>
        left < other.right && other.left < left + width + GAP && top < other.bottom && other.top < top + height + GAP;
      if (taken.some(covers)) continue;
      taken.push({ left, top, right: left + width + GAP, bottom: top + height + GAP });
      const tag = this.tagOf(cluster);
      Object.assign(tag, { hidden: false, style: `left:${left}px;top:${top}px;width:${width}px` });
      if (this.shownTags.push(tag) === MAX_NAMES) break;
    }
  }

  tagSize(cluster) {
    if (data.pictures[cluster.typical[0]]) return [38, 38];
    this.context.font = `600 12px ${getComputedStyle(this.box).fontFamily}`;
    const width = this.context.measureText(cluster.name || cluster.number).width + 10;
    return width <= NAME_WIDTH ? [width, 18] : [NAME_WIDTH, 32];
  }

  tagOf(cluster) {
    if (!this.tags.has(cluster)) {
      const src = data.pictures[cluster.typical[0]];
      const face = src ? element("img", { src, alt: cluster.title, draggable: false }) : cluster.name || `${cluster.number}`;
      const tag = element("button", { tabIndex: -1, onclick: () => this.onName(cluster) }, element("span", {}, face));
      this.tags.set(cluster, byId("names").appendChild(tag));
    }
    return this.tags.get(cluster);
  }
}
