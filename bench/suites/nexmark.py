"""The Nexmark queries on Freshet and on Flink: same SQL, same files, same machine."""

from functools import partial
from pathlib import Path
from statistics import geometric_mean

from cases import Case, load
from harness import auctions, chart
from harness.engines import BLACKHOLE, Run, median, run_flink, run_freshet, scratch, start_flink
from harness.options import Options
from harness.report import Table, WrongResult, ratio
from results import difference, read_table

PRELUDE, QUERIES = load(Path(__file__).with_suffix(".sql"))


def chosen(options: Options) -> list[Case]:
    return [query for query in QUERIES if options.wants(query.name)]


def events(options: Options, count: int, form: str) -> dict[str, str]:
    """The variables that point a query at so many events."""
    return {"data": str(auctions.folder(count, 10_000, options.seed, form, files=2)), "format": form}


def time_freshet(options: Options, query: Case, values: dict[str, str]) -> Run:
    return median(options.runs, partial(run_freshet, options.binary, query.script(PRELUDE, BLACKHOLE), values))


def time_flink(options: Options, count: int, form: str) -> dict[str, float]:
    seconds = {}
    with start_flink() as flink:
        for query in chosen(options):
            script = query.script(PRELUDE, BLACKHOLE)
            run_flink(flink, script, events(options, 500_000, form))
            seconds[query.name] = run_flink(flink, script, events(options, count, form))
    return seconds


def speed(options: Options) -> None:
    """Times the Nexmark queries against Flink, on 5,000,000 events."""
    count, speed_ups = options.size or 5_000_000, {}
    for form in options.formats_among("csv", "json") if chosen(options) else []:
        flink = time_flink(options, count, form) if options.flink else {}
        columns = "Query", "Flink, s", "Freshet, s", "Freshet's CPU, s", "Peak MiB", "Speed-up"
        table, ratios = Table(f"Nexmark, {count:,} events as {form.upper()}", *columns), {}
        for query in chosen(options):
            theirs, ours = flink.get(query.name), time_freshet(options, query, events(options, count, form))
            table.row(query.name, theirs, ours.seconds, ours.cpu_seconds, ours.peak_mib, ratio(theirs, ours.seconds))
            if theirs:
                ratios[query.name] = theirs / ours.seconds
        if ratios:
            mean, least = geometric_mean(ratios.values()), min(ratios.values())
            print(f"\nThe geometric mean is {mean:.1f}x, and the least is {least:.1f}x.")
            speed_ups[form.upper()] = ratios
    if options.chart and speed_ups:
        options.chart.write_text(chart.draw(f"Speed against Flink, on {count:,} Nexmark events", speed_ups))


def growth(options: Options) -> None:
    """Compares Nexmark's time per event on 2,000,000 events and on ten times as many."""
    few = options.size or 2_000_000
    for form in options.formats_among("csv", "json"):
        columns = "Query", f"{few:,} events, s", f"{10 * few:,} events, s", "Growth of the time per event"
        table = Table(f"Nexmark's growth, as {form.upper()}", *columns)
        for query in chosen(options):
            small, large = (time_freshet(options, query, events(options, n, form)).seconds for n in (few, 10 * few))
            table.row(query.name, small, large, ratio(large, 10 * small))


def verify(options: Options) -> None:
    """Compares Nexmark's results with Flink's, on 50,000 events."""
    queries = [query for query in chosen(options) if query.name != "q12"]  # Its result depends on the clock.
    if not (options.flink and queries):
        return
    wrong = []
    with start_flink() as flink:
        for form in options.formats_among("csv", "json"):
            data = auctions.folder(options.size or 50_000, 1000, options.seed, form, files=1)
            table = Table(f"Nexmark's results against Flink's, as {form.upper()}", "Query", "Rows", "Difference")
            for query in queries:
                script, values = query.script(PRELUDE), {"data": str(data), "format": form}
                with scratch() as theirs, scratch() as ours:
                    # Without mini-batches Flink 2.3.0 omits q9's retractions, and so gives a wrong result.
                    run_flink(flink, script, {**values, "out": str(theirs)})
                    run_freshet(options.binary, script, {**values, "out": str(ours)})
                    expected = read_table(theirs)
                    why = difference(expected, read_table(ours))
                table.row(query.name, len(expected), (why or "none")[:300])
                wrong += [f"{query.name} as {form}"] if why else []
    if wrong:
        raise WrongResult(", ".join(wrong))
