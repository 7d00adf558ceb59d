// The table of a job's operators, and each one's own page.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { addressOf, badge, card, empty, facts, gauge, linkTo, note, paceOf, table, tiles } from "./parts.js";

/** Samples further apart than this have a pause in the job between them. */
const GAP_MILLIS = 8000;

/** A chart of a job's samples. Each of `series` is `[name, value of a sample]`. */
export function sampled({ samples }, options, series) {
  const times = samples.map((sample) => sample.at);
  return chart({ ...options, times, gap: GAP_MILLIS, series: series.map(([name, of]) => ({ name, values: samples.map((each) => of(each) ?? null) })) });
}

/** The share of rows that did not have to wait for state from disk. */
const hitRate = (row) => 1 - row.state_misses / Math.max(row.rows_in, row.state_misses, 1);

/** The columns that nodes and subtasks share. `nodeOf` gives a row's node. */
function figures(rows, nodeOf) {
  const any = (figure) => rows.some((row) => row[figure]);
  return [
    ["In", (row) => nodeOf(row).kind !== "source" && format.count(row.rows_in), "figure"],
    ["Out", (row) => nodeOf(row).kind !== "sink" && format.count(row.rows_out), "figure"],
    ["Rate", (row) => format.rate(paceOf(nodeOf(row), row)), "figure"],
    any("state_bytes") && ["State", (row) => row.state_bytes && format.bytes(row.state_bytes), "figure"],
    any("cold_state_bytes") && ["On disk", (row) => row.cold_state_bytes && format.bytes(row.cold_state_bytes), "figure"],
    any("cold_state_bytes") && ["Hit rate", (row) => row.cold_state_bytes && format.percent(hitRate(row)), "figure"],
    any("late_rows") && ["Late", (row) => row.late_rows && format.count(row.late_rows), "figure"],
    any("watermark") && ["Watermark", (row) => format.watermark(row.watermark), "figure"],
    ["Busy", (row) => gauge("busy", row.busy), "figure"],
  ].filter(Boolean);
}

export function operatorsPage({ job }) {
  if (job.nodes.length === 0) return card("Operators", null, empty("This leader did not see the job run."));
  const name = (node, position) => h("div.named",
    h("a", { href: linkTo(job, "operators", position) }, node.label),
    h("span.remarks", job.bottleneck?.node === position && h("strong", "Bottleneck"), h("span", `chain ${node.chain + 1}`), h("span", format.counted(node.parallelism, "subtask"))));
  return card("Operators", note("Counts are of the latest attempt"), table(job.nodes, [
    ["Operator", name],
    ...figures(job.nodes, (node) => node),
    ["Backpressure", (node) => gauge("held", node.backpressure), "figure"],
  ]));
}

export function operatorPage({ job, history, workers }, position) {
  const node = job.nodes[position];
  const workerOf = (subtask) => workers.filter(({ id }) => id === subtask.worker).map(addressOf)[0];
  const links = (all) => all.length > 0 && h("span.links", all.map(([at, text]) => h("a", { href: linkTo(job, "operators", at) }, text)));
  const next = job.nodes.flatMap((other, at) => (other.inputs.includes(position) ? [[at, other.label]] : []));
  return [
    h("div.title", h("h2", node.label), job.bottleneck?.node === position && badge("bottleneck")),
    tiles(
      ["Rate", format.rate(paceOf(node)), node.kind === "source" ? "rows read" : "rows taken"],
      ["Busy", format.percent(node.busy), node.kind === "sink" ? "writing" : "on its own work"],
      ["Backpressure", format.percent(node.backpressure), "waiting on the next"],
      ["State", format.bytes(node.state_bytes), node.cold_state_bytes > 0 ? `in memory, and ${format.bytes(node.cold_state_bytes)} on disk` : "in memory"],
    ),
    node.subtasks.length > 0 && card("Subtasks", null, table(node.subtasks, [
      ["Subtask", (subtask) => h("div.named", h("b", `Subtask ${subtask.index}`), h("span.note", workerOf(subtask)))],
      ...(node.slowest_split ? [["Slowest split", (subtask) => subtask.slowest_split]] : []),
      ...figures(node.subtasks, () => node),
    ])),
    history.samples.length > 0 && h("div.grid",
      sampled(history, { title: "Busy time", show: format.percent, top: 1 }, [[node.label, (sample) => sample.busy[position]]]),
      node.state_bytes > 0 && sampled(history, { title: "State in memory", show: format.bytes }, [[node.label, (sample) => sample.state_bytes[position]]])),
    card("About", null, facts([
      ["Takes from", links(node.inputs.map((at, port) => [at, `${job.nodes[at].label} (${node.routes[port]})`]))],
      ["Gives to", links(next)],
      ["Time is held by", node.slowest_split],
      ...Object.entries(node.details),
      ["Id", h("code", node.id)],
    ])),
  ];
}
