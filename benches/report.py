"""Turns the race's JSON into the table and the chart of docs/performance.md.

Usage: report.py RESULTS_JSON CHART_SVG. Prints the table as Markdown.
"""

import json
import math
import statistics
import sys
from pathlib import Path

PEERS = {"duckdb": "DuckDB", "clickhouse": "ClickHouse", "datafusion": "DataFusion", "polars": "Polars"}
ROW, LABELS, BARS, TOP = 17, 170, 520, 52

#: A workload's seconds, by engine. An engine that failed has None.
Times = dict[str, float | None]


def lead(times: Times, peers: list[str]) -> float:
    ours = times["mrsql"]
    return min(seconds for peer in peers if (seconds := times.get(peer))) / ours if ours else 0


def suites(results: dict[str, Times]) -> dict[str, dict[str, Times]]:
    found: dict[str, dict[str, Times]] = {}
    for name, times in results.items():
        found.setdefault(name.split("/")[0], {})[name] = times
    return found


def tables(results: dict[str, Times]) -> str:
    lines = ["| Suite | Lead over the best peer | Worst | Lead over DuckDB |", "|---|--:|--:|--:|"]
    for suite, workloads in suites(results).items():
        best, duckdb = ([lead(times, peers) for times in workloads.values()] for peers in (list(PEERS), ["duckdb"]))
        means = [statistics.geometric_mean(leads) for leads in (best, duckdb)]
        lines.append(f"| {suite} | {means[0]:.1f} | {min(best):.2f} | {means[1]:.1f} |")
    lines += ["", f"| Workload | Floor | mrsql | {' | '.join(PEERS.values())} | Lead |", "|---|" + "--:|" * 7]
    for name, times in results.items():
        seconds = (times.get(engine, math.nan) for engine in ("floor", "mrsql", *PEERS))
        cells = ("failed" if time is None else "" if math.isnan(time) else f"{time:.3f}" for time in seconds)
        lines.append(f"| {name} | {' | '.join(cells)} | {lead(times, list(PEERS)):.2f} |")
    return "\n".join(lines)


def chart(results: dict[str, Times]) -> str:
    """A bar for each workload, from a lead of 1: to the right for a win, and to the left for a loss."""
    leads = {name: lead(times, list(PEERS)) for name, times in results.items()}
    least, most = min(0.7, *leads.values()), max(4, *leads.values())

    def x(ratio: float) -> float:
        return LABELS + BARS * math.log(ratio / least) / math.log(most / least)

    width, height = LABELS + BARS + 50, TOP + ROW * len(leads) + 8 * len(suites(results)) + 6
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"',
        '  font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-size="14">The fastest peer\'s time over mrsql\'s (log scale)</text>',
    ]
    for tick in (tick for tick in (0.5, 1, 2, 4, 8) if least <= tick <= most):
        parts.append(f'<path d="M{x(tick):.0f} {TOP - 4}V{height - 6}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="{TOP - 9}" text-anchor="middle">{tick}×</text>')
    y = TOP
    for workloads in suites(results).values():
        for name in workloads:
            left, right = sorted((x(1), x(leads[name])))
            colour = "#2b6cb0" if leads[name] >= 1 else "#c53030"
            parts.append(f'<text x="10" y="{y + 12}">{name}</text>')
            parts.append(f'<rect x="{left:.0f}" y="{y + 2}" width="{right - left:.0f}" height="12" fill="{colour}"/>')
            parts.append(f'<text x="{right + 4:.0f}" y="{y + 12}">{leads[name]:.1f}</text>')
            y += ROW
        y += 8
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    runs = json.loads(Path(sys.argv[1]).read_text())
    results = {
        name: {engine: None if run["failure"] else run["seconds"] for engine, run in engines.items()}
        for name, engines in runs.items()
    }
    print(tables(results))
    Path(sys.argv[2]).write_text(chart(results))


if __name__ == "__main__":
    main()
