"""Turns the race's JSON into the table and the chart of docs/performance.md.

Usage: report.py RESULTS_JSON... CHART_SVG. Prints the tables as Markdown.
"""

import json
import math
import statistics
import sys
from pathlib import Path

PEERS = {"duckdb": "DuckDB", "clickhouse": "ClickHouse", "datafusion": "DataFusion", "polars": "Polars"}
ROW, LABELS, BARS, TOP = 26, 120, 560, 52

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
    # A floor is shown only if floor.py has measured some.
    engines = {"floor": "Floor"} if any("floor" in times for times in results.values()) else {}
    engines |= {"mrsql": "mrsql", **PEERS}
    lines += ["", f"| Workload | {' | '.join(engines.values())} | Lead |", "|---|" + "--:|" * (len(engines) + 1)]
    for name, times in results.items():
        if name.startswith("tpcds/") and lead(times, list(PEERS)) >= 1:
            continue
        seconds = (times.get(engine, math.nan) for engine in engines)
        cells = ("failed" if time is None else "" if math.isnan(time) else f"{time:.3f}" for time in seconds)
        lines.append(f"| {name} | {' | '.join(cells)} | {lead(times, list(PEERS)):.2f} |")
    return "\n".join(lines)


def chart(results: dict[str, Times]) -> str:
    """A row for each suite: a bar from a lead of 1 to its mean, and a dot for each workload."""
    leads = {suite: [lead(times, list(PEERS)) for times in own.values()] for suite, own in suites(results).items()}
    least, most = 0.4, 10

    def x(ratio: float) -> float:
        return LABELS + BARS * math.log(min(max(ratio, least), most) / least) / math.log(most / least)

    width, height = LABELS + BARS + 20, TOP + ROW * len(leads) + 6
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"',
        '  font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-size="14">The fastest peer\'s time over mrsql\'s: each suite\'s mean and workloads</text>',
    ]
    for tick in (0.5, 1, 2, 4, 8):
        parts.append(f'<path d="M{x(tick):.0f} {TOP - 4}V{height - 6}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x(tick):.0f}" y="{TOP - 9}" text-anchor="middle">{tick}×</text>')
    for row, (suite, own) in enumerate(leads.items()):
        y, mean = TOP + ROW * row, statistics.geometric_mean(own)
        left, right = sorted((x(1), x(mean)))
        parts.append(f'<text x="10" y="{y + 16}">{suite}</text>')
        parts.append(f'<text x="{LABELS - 12}" y="{y + 16}" text-anchor="end">{mean:.1f}</text>')
        parts.append(f'<rect x="{left:.0f}" y="{y + 3}" width="{right - left:.0f}" height="18" fill="#bee3f8"/>')
        for ratio in own:
            colour = "#2b6cb0" if ratio >= 1 else "#c53030"
            parts.append(f'<circle cx="{x(ratio):.0f}" cy="{y + 12}" r="3" fill="{colour}" fill-opacity="0.7"/>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    runs = {name: run for path in sys.argv[1:-1] for name, run in json.loads(Path(path).read_text()).items()}
    results = {
        name: {engine: None if run["failure"] else run["seconds"] for engine, run in engines.items()}
        for name, engines in runs.items()
    }
    print(tables(results))
    Path(sys.argv[-1]).write_text(chart(results))


if __name__ == "__main__":
    main()
