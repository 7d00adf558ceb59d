// The pages that list jobs and workers.

import { h } from "./dom.js";
import * as format from "./format.js";
import { addressOf, badge, card, empty, gauge, isLive, linkTo, sum, table, tiles } from "./parts.js";

/** The worker of `freshet run` takes any number of subtasks. */
const hasSlots = (worker) => worker.address !== "";
const usedBy = (worker) => worker.slots - worker.free_slots;

export function jobsPage({ jobs, workers, now }) {
  const [live, ended] = [jobs.filter(isLive).toReversed(), jobs.filter((job) => !isLive(job)).toReversed()];
  const inState = (state) => jobs.filter((job) => job.state === state).length;
  const others = ["waiting", "failed"].filter(inState).map((state) => `${inState(state)} ${state}`);
  const name = (job) => h("div.named", h("a", { href: linkTo(job) }, job.name), h("span.note", job.detail || job.error.split("\n")[0]));
  const common = [["Job", name], ["State", (job) => badge(job.state)]];
  return [
    h("h1", "Jobs"),
    tiles(
      ["Running", format.count(inState("running")), others.join(", ") || `of ${format.counted(jobs.length, "job")}`],
      ["Reading", format.rate(sum(live, (job) => job.rows_read_per_second)), "rows, over all jobs"],
      ["Writing", format.rate(sum(live, (job) => job.rows_written_per_second)), "rows, over all jobs"],
      ["Workers", format.count(workers.length), workers.every(hasSlots) ? `${format.counted(sum(workers, (each) => each.free_slots), "slot")} free` : "in this process"],
    ),
    card("Active", null, live.length === 0 ? empty("No job is running. ", h("code", "freshet submit job.sql"), " starts one.") : table(live, [
      ...common,
      ["Bottleneck", (job) => job.bottleneck && h("span.culprit", job.nodes[job.bottleneck.node].label)],
      ["Read", (job) => job.state === "running" && format.rate(job.rows_read_per_second), "figure"],
      ["Written", (job) => job.state === "running" && format.rate(job.rows_written_per_second), "figure"],
      ["Done", (job) => job.share_done != null && gauge("busy", job.share_done), "figure"],
      ["Checkpoint", (job) => job.checkpoint && format.ago(job.checkpoint.completed_at, now), "figure"],
      ["Restarts", (job) => format.count(job.restarts), "figure"],
    ])),
    ended.length > 0 && card("Ended", null, table(ended, [
      ...common,
      ["Rows read", (job) => job.ended_at && format.count(job.rows_read), "figure"],
      ["Rows written", (job) => job.ended_at && format.count(job.rows_written), "figure"],
      ["Ran for", (job) => job.ended_at && format.duration(job.ended_at - job.submitted_at), "figure"],
      ["Submitted", (job) => format.moment(job.submitted_at), "figure"],
    ])),
  ];
}

export function workersPage({ jobs, workers }) {
  const jobsOn = (worker) => jobs.filter((job) => isLive(job) && job.workers.includes(worker.address));
  const links = (all) => all.length > 0 && h("span.links", all.map((job) => h("a", { href: linkTo(job) }, job.name)));
  const slots = workers.every(hasSlots) && [
    ["Slots", format.count(sum(workers, (worker) => worker.slots)), "over all workers"],
    ["In use", format.count(sum(workers, usedBy)), "slots"],
    ["Free", format.count(sum(workers, (worker) => worker.free_slots)), "slots"],
  ];
  return [
    h("h1", "Workers"),
    slots && tiles(["Workers", format.count(workers.length), "in session"], ...slots),
    card("All workers", null, workers.length === 0 ? empty("There is no worker. ", h("code", "freshet worker"), " starts one.") : table(workers, [
      ["Worker", (worker) => h("div.named", h("b", addressOf(worker)), h("span.note", worker.id))],
      ["State", (worker) => badge(worker.leaving ? "leaving" : "ready")],
      ["Jobs", (worker) => links(jobsOn(worker))],
      ["Slots in use", (worker) => hasSlots(worker) && gauge("busy", usedBy(worker) / worker.slots, `${usedBy(worker)} of ${worker.slots}`), "figure"],
    ])),
  ];
}
