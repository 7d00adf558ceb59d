// Line charts over time. The plot is stretched to its box and the labels are HTML, so nothing needs measuring.

import { h, svg } from "./dom.js";
import * as format from "./format.js";
import { card, empty, note } from "./parts.js";

/** Those with the highest peaks are drawn. */
const MAX_SERIES = 4;

/** How far across the charts the pointer is, from 0 to 1. They all follow it together. */
let pointer = null;

/** Says whether the charts need drawing again. */
export function followPointer(event) {
  const box = event.target.closest?.(".plot")?.getBoundingClientRect();
  const before = pointer;
  pointer = box ? (event.clientX - box.left) / box.width : null;
  return pointer !== before;
}

/**
 * Each of `series` is `{name, values}`, with a value or null for each of `times`. `show` writes a value, `top` fixes
 * the axis, and a line breaks where two times are more than `gap` apart.
 */
export function chart({ title, times, series, show, top, gap = Infinity }) {
  if (times.length < 2) return card(title, null, empty("Not enough figures yet"));
  const peak = ({ values }) => Math.max(0, ...values);
  const largest = series.toSorted((a, b) => peak(b) - peak(a)).slice(0, MAX_SERIES);
  const drawn = series.filter((each) => largest.includes(each));
  top ??= roundUp(Math.max(0, ...drawn.map(peak)), show === format.bytes);

  const across = times.map((time) => (time - times[0]) / (times.at(-1) - times[0] || 1));
  const distance = (index) => Math.abs(across[index] - (pointer ?? 1));
  const chosen = across.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
  const [x, y] = [(index) => (across[index] * 100).toFixed(2), (value) => (100 - (value / top) * 100).toFixed(2)];

  const line = ({ values }, tone) => stretches(times, values, gap).map((indices) => {
    const path = `M${indices.map((index) => `${x(index)},${y(values[index])}`).join("L")}`;
    return svg(`g.tone-${tone}`,
      drawn.length <= 2 && svg("path.area", { d: `${path}V100H${x(indices[0])}Z` }),
      svg("path.line", { d: `${path}h0` }));
  });
  const dot = ({ values }, tone) => values[chosen] != null
    && h(`i.dot.tone-${tone}`, { style: { left: `${x(chosen)}%`, top: `${y(values[chosen])}%` } });
  const key = ({ name, values }, tone) =>
    h(`li.tone-${tone}`, h("span", { title: name }, name), h("b", values[chosen] == null ? format.NONE : show(values[chosen])));

  return card(title, pointer != null && note(format.clock(times[chosen])),
    h("div.chart",
      h("div.axis.y", [top, top / 2, 0].map((value) => h("span", show(value)))),
      h("div.plot",
        svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title },
          svg("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
          pointer != null && svg("path.cursor", { d: `M${x(chosen)},0V100` }),
          drawn.map(line)),
        drawn.map(dot)),
      h("div.axis.x", [times[0], times.at(-1)].map((time) => h("span", format.clock(time))))),
    h("ul.legend", drawn.map(key)));
}

/** The runs of indices that a line joins. */
function stretches(times, values, gap) {
  const runs = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (values[index - 1] == null || times[index] - times[index - 1] > gap) runs.push([]);
    runs.at(-1).push(index);
  });
  return runs;
}

/** A round number above `value`, whose half is round too. */
function roundUp(value, inBytes) {
  const least = Math.max(value * 1.05, 2);
  if (inBytes) return 2 ** Math.ceil(Math.log2(least));
  const unit = 10 ** Math.floor(Math.log10(least));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= least);
}
