// A layered drawing of a graph, after Sugiyama: ranks from top to bottom, and each rank ordered by its neighbours.

const BOX = { width: 176, height: 44 };
const PITCH = 72;
const GAP = 16;
/** An edge over more ranks than this is drawn only where it starts and ends, which keeps the drawing narrow. */
const LONGEST_EDGE = 24;
const SWEEPS = 7;

/**
 * Gives each vertex a `rank` and the `x` of its middle. Vertices come after their `sources`.
 * A rank holds its vertices, and a bend for each edge that passes it. Both have the points `above` that lead to them.
 */
function layOut(vertices) {
  assignRanks(vertices);
  const ranks = [];
  const place = (point, width) => {
    Object.assign(point, { width, x: 0, above: [], below: [] });
    while (ranks.length <= point.rank) ranks.push([]);
    ranks[point.rank].push(point);
    return point;
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  for (const vertex of vertices) place(vertex, BOX.width);
  for (const vertex of vertices) {
    // All edges from a vertex share one line for as long as they can.
    const line = [vertex];
    for (const target of vertex.targets) {
      const length = target.rank - vertex.rank;
      if (length > LONGEST_EDGE) {
        vertex.leadsFar = target.comesFar = true;
        continue;
      }
      while (line.length < length) {
        line.push(place({ rank: vertex.rank + line.length, bendOf: vertex }, 0));
        join(line.at(-2), line.at(-1));
      }
      join(line[length - 1], target);
    }
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const isDownward = sweep % 2 === 0;
    for (const rank of isDownward ? ranks : [...ranks].reverse()) arrange(rank, isDownward ? "above" : "below");
  }
  return ranks;
}

/** As late as its targets allow, so that a side computation stands beside the node that needs it. */
function assignRanks(vertices) {
  for (const vertex of vertices) vertex.rank = vertex.sources.reduce((rank, own) => Math.max(rank, own.rank + 1), 0);
  for (const vertex of [...vertices].reverse()) {
    if (vertex.targets.length > 0) vertex.rank = vertex.targets.reduce((rank, own) => Math.min(rank, own.rank - 1), Infinity);
  }
}

/** Puts each point as near the mean of its neighbours as it can be without overlap, by pooling adjacent violators. */
function arrange(rank, side) {
  for (const point of rank) {
    const mean = point[side].reduce((sum, own) => sum + own.x, 0) / point[side].length;
    // A slight pull on what is far out keeps a long model from drifting sideways.
    const pull = point.bendOf ? 0 : 0.2 * Math.sign(mean) * Math.max(0, Math.abs(mean) - 2 * BOX.width);
    point.wish = point[side].length === 0 ? point.x : mean - pull;
    point.weight = point[side].length === 0 ? 0.1 : point.bendOf && point[side][0].bendOf ? 8 : 1;
  }
  rank.sort((a, b) => a.wish - b.wish);
  const pools = [];
  let offset = 0;
  for (const point of rank) {
    point.offset = offset + point.width / 2;
    offset += point.width + GAP;
    const pool = { count: 1, weight: point.weight, sum: point.weight * (point.wish - point.offset) };
    while (pools.length > 0 && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      for (const [key, value] of Object.entries(pools.pop())) pool[key] += value;
    }
    pools.push(pool);
  }
  let position = 0;
  for (const { count, weight, sum } of pools) {
    for (const point of rank.slice(position, (position += count))) point.x = Math.round(sum / weight + point.offset);
  }
}
