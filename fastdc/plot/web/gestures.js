// Mouse and touch on the map: drag to pan, wheel or pinch to zoom, and hover or tap for a dot.
const DRAG_PIXELS = 4;

function listenTo(map, { onHover, onPick }) {
  const { box } = map;
  const pressed = new Map();
  let dragged = false;

  function pixelOf(event) {
    const { left, top } = box.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  // One pointer or two, as their middle and the gap between them.
  function grip() {
    const [first, second = first] = pressed.values();
    const middle = [(first[0] + second[0]) / 2, (first[1] + second[1]) / 2];
    return { middle, gap: Math.hypot(first[0] - second[0], first[1] - second[1]) || 1 };
  }

  box.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    dragged = pressed.size > 0;
    pressed.set(event.pointerId, pixelOf(event));
  });
  box.addEventListener("pointermove", (event) => {
    const [pixel, last] = [pixelOf(event), pressed.get(event.pointerId)];
    if (!last) return onHover(map.nearest(pixel, 10));
    dragged ||= Math.hypot(pixel[0] - last[0], pixel[1] - last[1]) > DRAG_PIXELS;
    if (!dragged) return;
    box.setPointerCapture(event.pointerId);
    const before = grip();
    pressed.set(event.pointerId, pixel);
    const after = grip();
    map.move(after.gap / before.gap, before.middle, after.middle);
    onHover(null);
  });
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pressed.delete(event.pointerId));
  box.addEventListener("pointerleave", () => onHover(null));
  box.addEventListener("click", (event) => {
    if (dragged || event.target !== map.canvas) return;
    onPick(map.nearest(pixelOf(event), event.pointerType === "touch" ? 22 : 10));
  });
  box.addEventListener("wheel", (event) => {
    if (map.zoom === 1 && event.deltaY >= 0) return; // the page scrolls on
    event.preventDefault();
    const speed = event.ctrlKey ? 0.01 : event.deltaMode ? 0.06 : 0.002; // a trackpad's pinch comes with Ctrl
    map.move(Math.exp(-event.deltaY * speed), pixelOf(event));
    onHover(null);
  }, { passive: false });
}
