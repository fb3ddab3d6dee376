// The drawing of a model's graph. Only what is in sight is in the document, so a model of any size scrolls smoothly.

const MARGIN = 240;
const ZOOMS = [0.3, 0.45, 0.65, 0.85, 1];

class Graph {
  /** `choose` is called with the vertex that was clicked. */
  constructor(canvas, vertices, choose) {
    this.canvas = canvas;
    this.ranks = layOut(vertices);
    const points = this.ranks.flat();
    const left = points.reduce((least, point) => Math.min(least, point.x), 0) - MARGIN;
    for (const point of points) point.x -= left;
    this.width = points.reduce((most, point) => Math.max(most, point.x), 0) + MARGIN;
    this.edges = document.createElementNS("http://www.w3.org/2000/svg", "svg");
    this.boxes = element("div", {});
    this.sheet = element("div", { class: "sheet" }, this.edges, this.boxes);
    this.extent = element("div", { class: "extent" }, this.sheet);
    this.drawn = new Map();
    canvas.append(this.extent);
    this.setZoom(canvas.clientWidth < 500 ? 0.85 : 1);

    canvas.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(canvas);
    let dragged = 0;
    canvas.addEventListener("pointerdown", () => (dragged = 0));
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerType !== "mouse" || event.buttons !== 1) return;
      dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
      canvas.scrollBy(-event.movementX, -event.movementY);
    });
    canvas.addEventListener("click", (event) => {
      const vertex = event.target.closest(".vertex")?.vertex;
      if (vertex && dragged < 6) choose(vertex);
    });
  }

  setZoom(zoom) {
    this.zoom = zoom;
    this.sheet.style.transform = `scale(${zoom})`;
    this.extent.style.width = `${this.width * zoom}px`;
    this.extent.style.height = `${(this.ranks.length * PITCH + PITCH - BOX.height) * zoom}px`;
  }

  zoomBy(steps) {
    this.setZoom(ZOOMS[ZOOMS.indexOf(this.zoom) + steps] ?? this.zoom);
    this.select(this.selected, true);
  }

  select(vertex, centre) {
    this.selected = vertex;
    const { canvas, zoom } = this;
    const [x, y] = [vertex.x * zoom - canvas.clientWidth / 2, (topOf(vertex) + BOX.height / 2) * zoom - canvas.clientHeight / 2];
    const isNear = (to, from, size, box) => Math.abs(to - from) < (size - box * zoom) / 2;
    const isInSight =
      isNear(x, canvas.scrollLeft, canvas.clientWidth, BOX.width) && isNear(y, canvas.scrollTop, canvas.clientHeight, 3 * PITCH);
    if (centre || !isInSight) canvas.scrollTo(x, y);
    this.draw();
  }

  /** The vertex so many places to the right in the same rank. */
  beside(vertex, places) {
    const row = this.ranks[vertex.rank].filter((point) => !point.bendOf);
    return row[row.indexOf(vertex) + places];
  }

  draw() {
    const { canvas, zoom, selected } = this;
    const first = Math.max(0, Math.floor(canvas.scrollTop / zoom / PITCH) - 2);
    const points = this.ranks.slice(first, first + Math.ceil(canvas.clientHeight / zoom / PITCH) + 5).flat();
    const paths = { edge: "", "edge far": "", "edge chosen": "" };
    for (const point of points) {
      const [x, y] = [point.x, topOf(point)];
      for (const upper of point.above) {
        const [from, middle] = [y - PITCH + BOX.height, y - (PITCH - BOX.height) / 2];
        const origin = upper.bendOf ?? upper;
        const leadsHere = point.bendOf && point.rank < selected?.rank && selected.sources.includes(origin);
        const kind = origin === selected || point === selected || leadsHere ? "edge chosen" : "edge";
        paths[kind] += `M${upper.x} ${from}C${upper.x} ${middle} ${x} ${middle} ${x} ${y}${point.bendOf ? `v${BOX.height}` : ""}`;
      }
      if (point.comesFar) paths["edge far"] += `M${x - 64} ${y}v-20`;
      if (point.leadsFar) paths["edge far"] += `M${x + 64} ${y + BOX.height}v20`;
    }
    this.edges.replaceChildren(
      ...Object.entries(paths).map(([kind, outline]) => {
        const path = document.createElementNS(this.edges.namespaceURI, "path");
        path.setAttribute("class", kind);
        path.setAttribute("d", outline);
        return path;
      }),
    );
    // A box that stays in sight stays the same element, or a click or a touch on it would be lost.
    const reach = canvas.clientWidth / zoom + BOX.width;
    const wanted = new Set(points.filter((own) => !own.bendOf && Math.abs(own.x - canvas.scrollLeft / zoom) < reach));
    for (const [vertex, box] of this.drawn) {
      if (!wanted.has(vertex) && this.drawn.delete(vertex)) box.remove();
    }
    for (const vertex of wanted) {
      if (!this.drawn.has(vertex)) this.drawn.set(vertex, this.boxes.appendChild(boxOf(vertex)));
      this.drawn.get(vertex).classList.toggle("selected", vertex === selected);
    }
  }
}

function topOf(point) {
  return point.rank * PITCH + PITCH - BOX.height;
}

function boxOf(vertex) {
  // Names differ most at their ends.
  const name = vertex.name.length > 24 ? `…${vertex.name.slice(-23)}` : vertex.name;
  const attributes = { class: `vertex ${vertex.verdict}`, title: vertex.name };
  const box = element("div", attributes, element("b", {}, vertex.operator), element("span", {}, name));
  box.style.cssText = `left:${vertex.x - BOX.width / 2}px;top:${topOf(vertex)}px;width:${BOX.width}px;height:${BOX.height}px`;
  box.vertex = vertex;
  return box;
}
