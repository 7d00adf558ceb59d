// A job's dataflow. Each chain is a box with a row for each node, and exchanges are arrows between boxes. They stand
// in columns if the page is wide enough, and else one below another.

import { h, svg } from "./dom.js";
import * as format from "./format.js";
import { bar, linkTo, paceOf } from "./parts.js";

const [HEAD, ROW, FOOT] = [34, 62, 6];
const [NARROWEST, WIDEST] = [230, 440];
const [COLUMN_GAP, BOX_GAP] = [80, 40];
/** From a box's left edge to the line that joins its nodes. */
const RAIL = 20;
/** Between arrows that pass by boxes. */
const LANE = 12;

export function graph(job, room) {
  const chains = chainsOf(job.nodes);
  const exchanges = chains.flatMap((to) => job.nodes[to.rows[0]].inputs.map((position, port) => (
    { from: chains[job.nodes[position].chain], position, to, route: job.nodes[to.rows[0]].routes[port] })));
  const arrows = inColumns(chains, exchanges, room) ?? inOneColumn(chains, exchanges, room);
  const [width, height] = [Math.max(...chains.map((c) => c.x + c.width)), Math.max(...chains.map((c) => c.y + c.height))];

  const arrow = ({ position, route }, index) => {
    const { path, tip, label } = arrows[index];
    const isHeld = job.nodes[position].subtasks.some((subtask) => subtask.blocked > 0.5);
    return svg(`g.arrow.${isHeld ? "held" : ""}`,
      svg("path", { d: path }),
      svg("path.tip", { d: "M0,0l-8,-4.5v9z", transform: tip }),
      label && svg("text", label, route));
  };
  return h("div.graph", { style: { width: `${width}px`, height: `${height}px` } },
    svg("svg", { width, height, "aria-hidden": true }, exchanges.map(arrow)),
    chains.map((chain) => box(job, chain)));
}

/** By number. In a chain's rows, each node is followed by those that it calls. */
function chainsOf(nodes) {
  const called = (caller) => [caller, ...nodes.flatMap((node, position) => (
    node.chain === nodes[caller].chain && node.inputs[0] === caller ? called(position) : []))];
  const chains = [];
  nodes.forEach((node, position) => (chains[node.chain] ??= { rows: called(position) }));
  return chains.map(({ rows }) => ({ rows, height: HEAD + rows.length * ROW + FOOT }));
}

const middleOf = (chain, position) => chain.y + HEAD + (chain.rows.indexOf(position) + 0.5) * ROW;

/** Places the chains and gives the exchanges' arrows, unless there is too little room. */
function inColumns(chains, exchanges, room) {
  for (const chain of chains) {
    chain.column = Math.max(0, ...exchanges.filter(({ to }) => to === chain).map(({ from }) => from.column + 1));
  }
  // As late as it can be, so that few arrows have to pass a column.
  for (const chain of chains.toReversed()) {
    const next = exchanges.filter(({ from }) => from === chain).map(({ to }) => to.column);
    if (next.length) chain.column = Math.min(...next) - 1;
  }
  const count = Math.max(...chains.map(({ column }) => column)) + 1;
  const width = Math.min(WIDEST, Math.floor((room - COLUMN_GAP * (count - 1)) / count));
  if (width < NARROWEST) return null;

  const passing = exchanges.filter(({ from, to }) => to.column > from.column + 1);
  const columns = Array.from({ length: count }, (_, column) => chains.filter((chain) => chain.column === column));
  const heightOf = (column) => column.reduce((height, chain) => height + chain.height + BOX_GAP / 2, 0);
  for (const column of columns) {
    // Each box in the order of the rows that feed it, so that few arrows cross.
    const fedAt = (chain) => Math.min(...exchanges.filter(({ to }) => to === chain).map(({ from, position }) => middleOf(from, position)), 1e9);
    column.sort((a, b) => fedAt(a) - fedAt(b));
    let y = passing.length * LANE + (Math.max(...columns.map(heightOf)) - heightOf(column)) / 2;
    for (const chain of column) {
      Object.assign(chain, { x: chain.column * (width + COLUMN_GAP), y, width });
      y += chain.height + BOX_GAP / 2;
    }
  }
  const curve = (x1, y1, x2, y2) => `C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;
  return exchanges.map((exchange) => {
    const { from, position, to } = exchange;
    const [x1, y1, x2, y2] = [from.x + width, middleOf(from, position), to.x - 8, middleOf(to, to.rows[0])];
    const lane = passing.indexOf(exchange) * LANE;
    const way = lane < 0 ? curve(x1, y1, x2, y2)
      : `${curve(x1, y1, x1 + COLUMN_GAP, lane)}H${to.x - COLUMN_GAP}${curve(to.x - COLUMN_GAP, lane, x2, y2)}`;
    const label = lane < 0 && { x: (x1 + to.x) / 2, y: (y1 + y2) / 2 - (Math.abs(y1 - y2) < 20 ? 10 : -4), "text-anchor": "middle" };
    return { path: `M${x1},${y1}${way}`, tip: `translate(${to.x},${y2})`, label };
  });
}

function inOneColumn(chains, exchanges, room) {
  const isStraight = ({ from, position, to }) => chains[chains.indexOf(from) + 1] === to && from.rows.at(-1) === position;
  const passing = exchanges.filter((exchange) => !isStraight(exchange));
  const step = Math.min(LANE, room / 5 / passing.length);
  const x = passing.length && passing.length * step + LANE;
  let y = 0;
  for (const chain of chains) {
    Object.assign(chain, { x, y, width: Math.min(WIDEST, room - x) });
    y += chain.height + BOX_GAP;
  }
  return exchanges.map((exchange) => {
    const { from, position, to } = exchange;
    if (isStraight(exchange)) {
      const label = { x: x + RAIL + 12, y: to.y - BOX_GAP / 2 + 3 };
      return { path: `M${x + RAIL},${from.y + from.height}V${to.y - 8}`, tip: `translate(${x + RAIL},${to.y}) rotate(90)`, label };
    }
    const [lane, y1, y2] = [passing.indexOf(exchange) * step + 1, middleOf(from, position), middleOf(to, to.rows[0])];
    return { path: `M${x},${y1}H${lane + 8}q-8,0 -8,8V${y2 - 8}q0,8 8,8H${x - 8}`, tip: `translate(${x},${y2})` };
  });
}

function box(job, chain) {
  const { x, y, width, height, rows } = chain;
  const level = (position) => middleOf(chain, position) - y;
  const rail = (position, row) => {
    const caller = job.nodes[position].inputs[0];
    const bend = rows[row] === caller ? RAIL : RAIL - 20;
    return svg("path", { d: `M${RAIL},${level(caller)}C${bend},${level(caller)} ${bend},${level(position)} ${RAIL},${level(position)}` });
  };
  const head = job.nodes[rows[0]];
  return h("div.chain", { style: { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` } },
    h("header", { style: { height: `${HEAD}px` } }, h("span", `Chain ${head.chain + 1}`), h("span", format.counted(head.parallelism, "subtask"))),
    rows.map((position) => row(job, position)),
    svg("svg.rail", { "aria-hidden": true },
      rows.slice(1).map(rail),
      rows.map((position) => svg(`circle.${job.nodes[position].kind}`, { cx: RAIL, cy: level(position), r: 4 }))));
}

function row(job, position) {
  const node = job.nodes[position];
  const isBottleneck = job.bottleneck?.node === position;
  const [busy, held] = [format.percent(node.busy), format.percent(node.backpressure)];
  const remarks = job.state === "running"
    ? [h("span", `${busy} busy`), node.backpressure >= 0.1 && h("span", `${held} backpressure`)]
    : [h("span", format.counted(node.kind === "source" ? node.rows_out : node.rows_in, "row"))];
  return h(`a.node.${isBottleneck ? "bottleneck" : ""}`,
    { href: linkTo(job, "operators", position), title: node.label, style: { height: `${ROW}px` } },
    h("span.line", h("span.label", node.label), job.state === "running" && h("b", format.rate(paceOf(node)))),
    job.state === "running" && bar({ busy: node.busy, held: node.backpressure }),
    h("span.remarks", isBottleneck && h("strong", "Bottleneck"), remarks,
      node.state_bytes > 0 && h("span", `${format.bytes(node.state_bytes + node.cold_state_bytes)} state`),
      node.late_rows > 0 && h("span.late", `${format.compact(node.late_rows)} late`)));
}
