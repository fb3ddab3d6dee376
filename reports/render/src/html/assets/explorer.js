// A model's graph with its search, the panel on the selected node, the table of tensors, and the plots' cursors.

const MATCHES_SHOWN = 60;
const TENSORS_SHOWN = 20;
const READERS_SHOWN = 30;

class Explorer {
  constructor(article, facts) {
    Object.assign(this, facts, { article, prefix: article.dataset.prefix, root: article.querySelector(".explorer") });
    const vertices = this.connect();
    const canvas = this.root.querySelector(".canvas");
    this.unproved = this.nodes.filter((node) => !["proved", "plain"].includes(node.verdict));
    this.graph = new Graph(canvas, vertices, (vertex) => this.select(vertex));
    this.steer(canvas);
    this.offerSearch();
    this.listTensors();
    for (const plot of article.querySelectorAll(".plot")) this.followPointer(plot);
    const worst = ["violated", "unknown"].map((verdict) => this.unproved.find((node) => node.verdict === verdict));
    const start = this.tensors.find((tensor) => tensor.role === "input" && tensor.readers.length > 0)?.writer;
    this.select(worst[0] ?? worst[1] ?? start ?? vertices[0], true);
  }

  /** Links nodes and tensors, and gives the vertices to draw: inputs, then nodes, then outputs. */
  connect() {
    const { nodes, tensors } = this;
    tensors.forEach((tensor, number) => Object.assign(tensor, { number, readers: [] }));
    nodes.forEach((node, number) => {
      const [reads, writes] = [node.reads, node.writes].map((numbers) => numbers.map((own) => tensors[own]));
      Object.assign(node, { number, reads, writes, id: `node-${number}` });
      for (const tensor of new Set(reads)) tensor.readers.push(node);
      for (const tensor of writes) tensor.writer = node;
    });
    const end = (tensor, reads, writes) => {
      const id = `tensor-${tensor.number}`;
      return { name: tensor.name, operator: tensor.role, verdict: "end", id, reads, writes, findings: [], obligations: [] };
    };
    const inputs = tensors.filter((own) => own.role === "input").map((own) => (own.writer = end(own, [], [own])));
    const outputs = tensors.filter((own) => own.role === "output").map((own) => end(own, [own], []));
    // A node that only holds a constant is, like a weight, listed with its readers and not drawn.
    const isLiteral = (node) => node.reads.length === 0 && node.writes.every((own) => own.constant && own.readers.length > 0);
    const isDrawn = (node) => !isLiteral(node) || node.writes.length === 0 || !["proved", "plain"].includes(node.verdict);
    const vertices = [...inputs, ...nodes.filter(isDrawn), ...outputs];
    for (const vertex of vertices) {
      vertex.sources = [...new Set(vertex.reads.map((tensor) => tensor.writer))].filter((own) => own?.targets);
      vertex.targets = [];
      for (const source of vertex.sources) source.targets.push(vertex);
    }
    return vertices;
  }

  /** Follows a link to a node or a tensor. */
  open(kind, number) {
    const tensor = this.tensors[number];
    const vertex = kind === "node" ? this.nodes[number] : (tensor?.writer ?? tensor?.readers[0]);
    if (!vertex) return;
    this.select(vertex, true);
    this.root.closest("section").scrollIntoView();
    this.graph.canvas.focus({ preventScroll: true });
  }

  select(vertex, centre) {
    if (!vertex) return;
    this.selected = vertex;
    this.graph.select(vertex.targets ? vertex : vertex.writes[0].readers[0], centre);
    this.root.querySelector(".inspector").replaceChildren(...this.describe(vertex).flat().filter(Boolean));
    this.root.querySelector("aside").scrollTop = 0;
    const position = vertex.number ?? (vertex.reads.length > 0 ? this.nodes.length - 1 : 0);
    this.article.style.setProperty("--cursor", `${(100 * (position + 0.5)) / this.nodes.length}%`);
  }

  link(id, ...children) {
    return element("a", { href: `#${this.prefix}${id}` }, ...children);
  }

  describe(vertex) {
    const group = (title, entries) => entries.length > 0 && [element("h4", {}, title), ...entries];
    const tensor = (own) => {
      const name = own.writer && own.writer !== vertex ? this.link(own.writer.id, own.name) : own.name;
      const facts = [`${own.dtype}${own.shape}`, own.range && `in ${own.range}`, own.error && `error at most ${own.error}`];
      return element("p", { class: "name" }, name, facts.map((fact) => fact && element("span", { class: "muted" }, fact)));
    };
    const finding = (number) => element("p", {}, this.link(`finding-${number}`, prose(this.findings[number])));
    const follows = ["unknown", "violated"].includes(vertex.verdict) && vertex.findings.length === 0;
    // A green "unsupported" would read as the opposite of what it means.
    const badges = vertex.obligations.map(([rule, standing]) => {
      const text = standing !== "proved" ? `${standing} · ${rule}` : rule === "unsupported" ? "understood" : rule;
      return element("span", { class: `badge ${standing}` }, text);
    });
    const readers = [...new Set(vertex.writes.flatMap((own) => own.readers))];
    const reader = (own) => element("p", { class: "name" }, this.link(own.id, own.name));
    const more = readers.length > READERS_SHOWN ? [`and ${readers.length - READERS_SHOWN} more`] : [];
    const invariants = this.invariants[vertex.invariants];
    return [
      element("h3", {}, vertex.operator, " ", badgeOf(vertex)),
      element("p", { class: "name" }, vertex.name),
      follows && element("p", { class: "muted" }, "No finding is listed here: see the earlier node or the inner one with the same cause."),
      group("Findings", vertex.findings.map(finding)),
      group("Writes", vertex.writes.map(tensor)),
      group("Reads", vertex.reads.map(tensor)),
      group("Obligations", badges.length > 0 ? [element("p", { class: "badges" }, badges)] : []),
      group("Read by", [...readers.slice(0, READERS_SHOWN).map(reader), ...more]),
      invariants && element("details", {}, element("summary", {}, "Invariants of its loops"), element("pre", {}, invariants)),
    ];
  }

  steer(canvas) {
    const { graph, unproved } = this;
    const nearest = (vertices) => {
      const distance = (own) => Math.abs(own.rank - graph.selected.rank) * 1e4 + Math.abs(own.x - graph.selected.x);
      return vertices.reduce((best, own) => (distance(own) < distance(best) ? own : best), vertices[0]);
    };
    const actions = {
      ArrowUp: () => this.select(nearest(graph.selected.sources)),
      ArrowDown: () => this.select(nearest(graph.selected.targets)),
      ArrowLeft: () => this.select(graph.beside(graph.selected, -1)),
      ArrowRight: () => this.select(graph.beside(graph.selected, 1)),
      next: () => this.select(unproved.find((node) => node.number > (this.selected.number ?? -1)) ?? unproved[0], true),
      in: () => graph.zoomBy(1),
      out: () => graph.zoomBy(-1),
    };
    const keys = { n: "next", "+": "in", "=": "in", "-": "out" };
    canvas.addEventListener("keydown", (event) => {
      const action = actions[keys[event.key] ?? event.key];
      if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    });
    for (const button of this.root.querySelectorAll("[data-action]")) {
      button.addEventListener("click", actions[button.dataset.action]);
    }
  }

  offerSearch() {
    const [input, list, inspector] = ["input", ".matches", ".inspector"].map((part) => this.root.querySelector(part));
    const names = (node) => [...node.writes, ...node.reads.filter((own) => own.role === "weight")].map((own) => own.name);
    const matching = matcher((node) => [node.name, node.operator, node.verdict, ...names(node)].join(" "));
    const showMatches = (isShown) => ([list.hidden, inspector.hidden] = [!isShown, isShown]);
    const update = () => {
      const matches = this.nodes.filter(matching(input.value));
      const entry = (node) => this.link(node.id, element("b", {}, node.operator), " ", badgeOf(node), element("div", { class: "name" }, node.name));
      const count = `${matches.length.toLocaleString("en")} of ${this.nodes.length.toLocaleString("en")} nodes`;
      list.replaceChildren(element("p", { class: "muted", role: "status" }, count), ...matches.slice(0, MATCHES_SHOWN).map(entry));
      showMatches(input.value.trim() !== "");
    };
    input.addEventListener("input", update);
    input.addEventListener("focus", update);
    input.addEventListener("keydown", (event) => {
      const first = list.hidden ? null : list.querySelector("a");
      if (!first || !["Enter", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      first[event.key === "Enter" ? "click" : "focus"]();
    });
    this.root.addEventListener("click", (event) => event.target !== input && showMatches(false));
  }

  listTensors() {
    const list = this.article.querySelector(".tensors");
    const columns = list.querySelectorAll("th").length;
    const cells = (own) => [own.name, own.role, own.dtype, own.shape, own.range ?? "?", own.error ?? ""].slice(0, columns);
    const row = (tensor) => {
      const [name, ...rest] = cells(tensor);
      const first = tensor.writer || tensor.readers.length > 0 ? this.link(`tensor-${tensor.number}`, name) : name;
      return element("tr", {}, [first, ...rest].map((cell) => element("td", {}, cell)));
    };
    // Weights and other constants would otherwise fill the first page.
    const order = (own) => ({ input: 0, output: 1 })[own.role] ?? 2 + own.constant;
    const sorted = [...this.tensors].sort((a, b) => order(a) - order(b));
    const show = (tensors) => list.querySelector("tbody").replaceChildren(...tensors.map(row));
    search(list, sorted, (tensor) => cells(tensor).join(" "), TENSORS_SHOWN, show);
  }

  /** Names the node under the pointer, and leads to it on a click. */
  followPointer(plot) {
    const outlines = [...plot.querySelectorAll(".marks")].map((path) => path.getAttribute("d")).join("");
    const marks = [...outlines.matchAll(/M(\d+)\.5 (\d+)V(\d+)/g)].map((match) => match.slice(1).map(Number));
    const nodeAt = (event) => {
      const { left, top, width, height } = plot.getBoundingClientRect();
      const step = width / this.nodes.length;
      const [x, y] = [(event.clientX - left) / step - 0.5, ((event.clientY - top) / height) * 1000];
      const distance = ([node, high, low]) => Math.hypot((node - x) * step, (Math.max(high - y, y - low, 0) * height) / 1000);
      if (marks.length > 0) return this.nodes[marks.reduce((best, own) => (distance(own) < distance(best) ? own : best))[0]];
      // One node among thousands is too thin to hit.
      return this.unproved.find((node) => Math.abs(node.number - x) * step < 4) ?? this.nodes[Math.round(x)];
    };
    const tip = plot.appendChild(element("div", { class: "tip name" }));
    plot.addEventListener("pointermove", (event) => {
      const node = nodeAt(event);
      if (!node) return;
      tip.textContent = `${node.operator} ${node.name} ${node.writes[0]?.range ?? ""}`;
      plot.style.setProperty("--pointer", `${(100 * (node.number + 0.5)) / this.nodes.length}%`);
    });
    plot.addEventListener("click", (event) => {
      const node = nodeAt(event);
      if (node) visit(`#${this.prefix}${node.id}`);
    });
  }
}

/** A sentence whose `backticks` mark code. */
function prose(text) {
  return text.split(/`([^`]*)`/).map((part, position) => (position % 2 === 1 ? element("code", {}, part) : part));
}

function badgeOf({ verdict }) {
  return !["end", "plain"].includes(verdict) && element("span", { class: `badge ${verdict}` }, verdict);
}
