// The pieces that several pages are made of.

import { h } from "./dom.js";
import * as format from "./format.js";

export const linkTo = (job, ...more) => ["#/jobs", job.id, ...more].join("/");
export const sum = (items, figure) => items.reduce((total, item) => total + figure(item), 0);
export const isLive = (job) => job.state === "running" || job.state === "waiting";
export const addressOf = (worker) => worker.address || "this process";

/** The rows a second that a node takes or, for a source, gives. */
export const paceOf = (node, figures = node) => (node.kind === "source" ? figures.rows_out_per_second : figures.rows_in_per_second);

export const badge = (word) => h(`span.badge.${word}`, word);
export const card = (title, aside, ...content) => h("section.card", h("header", h("h2", title), aside), content);
export const note = (text) => h("span.note", text);
export const empty = (...content) => h("p.empty", content);

/** Each tile is `[name, value, remark, tone]`. */
export function tiles(...all) {
  const tile = ([name, value, remark, tone]) => h(`div.tile.${tone || ""}`, h("dt", name), h("dd", value), h("dd.note", remark));
  return h("dl.tiles", all.filter(Boolean).map(tile));
}

/** Each fact is `[name, value]`. One with no value is left out. */
export const facts = (all) => h("dl.facts", all.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]));

/** Shares by tone, side by side: `bar({busy: 0.2, held: 0.7})`. */
export function bar(shares) {
  return h("span.bar", Object.entries(shares).map(([tone, share]) => h(`i.${tone}`, { style: { width: `${(share * 100).toFixed(1)}%` } })));
}

export const gauge = (tone, share, text = format.percent(share)) => h("span.gauge", bar({ [tone]: share }), h("span", text));

/**
 * Each column is `[heading, cell of a row, "figure" to align it right]`. On a phone each row becomes a card, with the
 * first cell for its title and without the cells that have nothing to say.
 */
export function table(rows, columns) {
  const cell = (row, index) => ([heading, of, kind = ""]) => {
    const content = of(row, index) || format.NONE;
    return h(`td.${kind}.${content === format.NONE ? "none" : ""}`, { "data-heading": heading }, content);
  };
  return h("div.scroll", h("table",
    h("thead", h("tr", columns.map(([heading, , kind = ""]) => h(`th.${kind}`, heading)))),
    h("tbody", rows.map((row, index) => h("tr", columns.map(cell(row, index))))),
  ));
}
