// A job's pages: its overview, its checkpoints and its errors. Those of its operators are in operators.js.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { graph } from "./graph.js";
import { operatorPage, operatorsPage, sampled } from "./operators.js";
import { badge, card, empty, facts, linkTo, note, sum, table, tiles } from "./parts.js";

/** `room` is the width inside a card. */
export function jobPage(data, [tab = "", position], room) {
  const { job, history } = data;
  const errors = errorsOf(data);
  const pages = new Map([
    ["", ["Overview", () => overview(data, room)]],
    ["operators", ["Operators", () => (job.nodes[Number(position)] ? operatorPage(data, Number(position)) : operatorsPage(data))]],
    ["checkpoints", ["Checkpoints", () => checkpoints(job, history, data.now)]],
    ["errors", [["Errors", errors.length > 0 && h("span.count", String(errors.length))], () => errorsPage(errors)]],
  ]);
  const [, page] = pages.get(tab) ?? pages.get("");
  const about = [
    job.id,
    `parallelism ${job.parallelism}`,
    job.statements > 1 && `statement ${job.statement} of ${job.statements}`,
    job.running_since && `up ${format.duration(Math.floor((data.now - job.running_since) / 1000) * 1000)}`,
    job.restarts > 0 && format.counted(job.restarts, "restart"),
  ];
  return [
    h("div.title", h("h1", job.name), badge(job.state), h("span.remarks", about.filter(Boolean).map((text) => h("span", text)))),
    h("nav.tabs", [...pages].map(([path, [name]]) => h("a", { href: linkTo(job, path), "aria-current": path === tab && "page" }, name))),
    page(),
  ];
}

const callout = (tone, title, ...text) => h(`div.callout.${tone}`, h("strong", title), text.map((line) => h("span", line)));

function verdict(job) {
  if (job.state === "failed") return callout("bad", "The job has failed", h("pre", job.error));
  if (job.state === "waiting") return callout("warn", "Waiting", job.detail);
  if (job.state !== "running") return null;
  if (!job.bottleneck) return callout("good", "No bottleneck", "Every task has time to spare, so the input sets the pace.");
  const { node, evidence, advice } = job.bottleneck;
  const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
  const name = h("a", { href: linkTo(job, "operators", node) }, job.nodes[node].label);
  return callout("bad", ["Bottleneck: ", name], `${sentence(evidence)} ${sentence(advice)}`);
}

function overview({ job, history, now }, room) {
  const timed = job.nodes.filter((node) => node.kind === "source" && node.watermark != null);
  const slowest = timed.toSorted((a, b) => a.watermark - b.watermark)[0];
  const stateful = job.nodes.filter((node) => node.state_bytes > 0);
  const flow = (name, perSecond, rows, more = "") => (job.state === "running"
    ? [name, format.rate(perSecond), `${format.compact(rows)} rows${more}`]
    : [name, job.ended_at || rows ? format.count(rows) : format.NONE, "rows"]);
  const [date, time] = format.watermark(slowest?.watermark).split(" ");
  const key = job.state === "running" && h("span.key", h("i.busy"), "busy", h("i.held"), "backpressure");
  const over = (title, show, series, top) => sampled(history, { title, show, top }, series);
  const byNode = (nodes, figure) => nodes.map((node) => [node.label, (sample) => sample[figure][job.nodes.indexOf(node)]]);
  return [
    verdict(job),
    tiles(
      flow("Read", job.rows_read_per_second, job.rows_read, job.share_done == null ? "" : `, ${Math.floor(job.share_done * 100)}% done`),
      flow("Written", job.rows_written_per_second, job.rows_written),
      ["State", format.bytes(sum(stateful, (node) => node.state_bytes + node.cold_state_bytes)), stateful.length > 0 ? `in ${format.counted(stateful.length, "operator")}` : "none is kept"],
      ["Watermark", time ?? date, slowest ? date : "no event time"],
      ["Late rows", format.count(job.late_rows), job.late_rows ? "dropped" : "none dropped", job.late_rows > 0 && "warn"],
      ["Checkpoint", job.checkpoint ? format.ago(job.checkpoint.completed_at, now) : format.NONE,
        job.checkpoint ? `took ${format.duration(job.checkpoint.duration_millis)}` : "none is kept"],
    ),
    job.nodes.length > 0 && card("Dataflow", key, graph(job, room)),
    history.samples.length > 0 && h("div.grid",
      over("Rows a second", format.compact, [["Read", (s) => s.rows_read_per_second], ["Written", (s) => s.rows_written_per_second]]),
      over("Busiest operators", format.percent, byNode(job.nodes, "busy"), 1),
      stateful.length > 0 && over("State in memory", format.bytes, byNode(stateful, "state_bytes")),
      slowest && over("Watermark behind the clock", format.duration, [["Slowest source", (s) => (s.watermark == null ? null : Math.max(0, s.at - s.watermark))]]),
      job.late_rows > 0 && over("Late rows", format.compact, [["Dropped so far", (s) => s.late_rows]])),
    timed.length > 0 && card("Event time", null, table(timed, [
      ["Source", (node) => h("a", { href: linkTo(job, "operators", job.nodes.indexOf(node)) }, node.label)],
      ["Held back by split", (node) => node.slowest_split],
      ["Watermark", (node) => format.watermark(node.watermark), "figure"],
    ])),
    card("About", null, facts([
      ["Submitted", format.moment(job.submitted_at)],
      ["Ended", job.ended_at && format.moment(job.ended_at)],
      ["Workers", job.workers.filter(Boolean).join(", ")],
      ["Bad records", job.skipped_records && `${format.count(job.skipped_records)} skipped`],
      ["Bad values", job.nulled_values && `${format.count(job.nulled_values)} read as NULL`],
      ["Attempt", format.count(job.attempts)],
      ...job.notices.map((notice) => ["Notice", notice]),
    ])),
  ];
}

function checkpoints(job, history, now) {
  const all = history.checkpoints.length > 0 ? history.checkpoints : [job.checkpoint].filter(Boolean);
  if (all.length === 0) return card("Checkpoints", null, empty("No checkpoint has completed."));
  const [last, times] = [all.at(-1), all.map((each) => each.completed_at)];
  const over = (title, show, figure) => chart({ title, times, show, series: [{ name: title, values: all.map(figure) }] });
  return [
    tiles(
      ["Latest", format.count(last.id), format.ago(last.completed_at, now)],
      ["Duration", format.duration(last.duration_millis), `${format.duration(Math.max(...all.map((each) => each.duration_millis)))} at worst`],
      ["Size", format.bytes(last.bytes), "of all its files"],
      ["Completed", format.count(job.checkpoints), `${format.count(job.failed_checkpoints)} cut short`, job.failed_checkpoints > 0 && "warn"],
    ),
    h("div.grid", over("Duration", format.duration, (each) => each.duration_millis), over("Size", format.bytes, (each) => each.bytes)),
    (job.checkpoint || job.savepoint) && card("To start from", null, facts([
      ["Checkpoint", job.checkpoint && h("code", job.checkpoint.path)],
      ["Savepoint", job.savepoint && h("code", job.savepoint)],
    ])),
    h("div.plain", card("History", note("Only the latest one's files are kept"), table(all.toReversed(), [
      ["Number", (each) => format.count(each.id)],
      ["Completed", (each) => h("time", { title: format.moment(each.completed_at) }, format.clock(each.completed_at))],
      ["Duration", (each) => format.duration(each.duration_millis), "figure"],
      ["Size", (each) => format.bytes(each.bytes), "figure"],
    ]))),
  ];
}

/** Latest first. The last error outlives a leader, and the history does not. */
function errorsOf({ job, history }) {
  const isListed = !job.error || history.errors.some(({ message }) => job.error.endsWith(message));
  return [...history.errors, ...(isListed ? [] : [{ message: job.error }])].toReversed();
}

function errorsPage(errors) {
  if (errors.length === 0) return card("Errors", null, empty("No error has been seen."));
  return errors.map(({ at, attempt, message }) => card(at ? `Attempt ${attempt} failed` : "Last error", at && note(format.moment(at)), h("pre", message)));
}
