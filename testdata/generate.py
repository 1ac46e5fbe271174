"""Writes the sample files in this folder. Every value is made up, and the same on every run.

Usage: python3 testdata/generate.py (with the duckdb package, which writes the Parquet file)
"""

import csv
import json
import math
import random
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb

HERE = Path(__file__).parent
Row = Sequence[object]

# City, country, the day that its store opened, and its share of the orders.
STORES = [
    ("Lisbon", "Portugal", "2016-04-09", 5),
    ("Porto", "Portugal", "2019-09-14", 3),
    ("Kraków", "Poland", "2018-03-03", 4),
    ("Gdańsk", "Poland", "2022-06-11", 2),
    ("Zürich", "Switzerland", "2020-10-24", 3),
    ("Bergen", "Norway", "2023-05-06", 1),
]
ITEMS = [
    ("camping", "tent, 2 person", 189.00),
    ("camping", "sleeping bag", 94.50),
    ("camping", "gas stove", 38.90),
    ("camping", "head torch", 24.99),
    ("clothing", "rain jacket", 129.00),
    ("clothing", "wool socks", 14.50),
    ("clothing", "fleece", 59.90),
    ("cycling", "helmet", 64.00),
    ("cycling", 'inner tube, 28"', 6.49),
    ("cycling", "pannier", 72.25),
    ("food", "trail mix", 3.20),
    ("food", "instant coffee", 5.75),
]
# Station, mean temperature, half of its yearly swing, and the share of days with rain.
STATIONS = [("Bergen", 8, 7, 0.6), ("Kraków", 9, 11, 0.35), ("Lisbon", 17, 6, 0.2), ("Zürich", 10, 9, 0.4)]


def write_csv(path: Path, header: str, rows: Iterable[Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def sales(rng: random.Random) -> Iterator[Row]:
    for order in range(800):
        day = date(2024, 1, 1) + timedelta(days=order * 366 // 800)
        city = rng.choices([store[0] for store in STORES], [store[3] for store in STORES])[0]
        coupon = rng.choices([None, "SPRING", "MEMBER"], [8, 1, 2])[0]
        for category, item, price in rng.sample(ITEMS, rng.randint(1, 4)):
            quantity = rng.randint(1, 6 if price < 20 else 2)
            yield 10001 + order, day, city, category, item, quantity, f"{price:.2f}", coupon


def flows(rng: random.Random) -> Iterator[Row]:
    prefixes = ["136", "137", "138", "139", "135", "150", "182"]
    phones = [f"{rng.choice(prefixes)}0000{rng.randrange(10_000):04}" for _ in range(24)]
    for _ in range(200):
        site = rng.choice(["maps", "mail", "news", "video"])
        down = int(rng.lognormvariate(11 if site == "video" else 8, 1))
        yield rng.choice(phones), f"{site}.example.com", int(rng.lognormvariate(6.5, 1)), down


def weather(rng: random.Random) -> Iterator[Row]:
    for offset in range(731):
        for station, mean, swing, wet in STATIONS:
            celsius = mean - swing * math.cos((offset - 20) / 365.25 * math.tau) + rng.gauss(0, 2.5)
            rain = round(rng.expovariate(1 / 6), 1) if rng.random() < wet else 0.0
            yield station, date(2023, 1, 1) + timedelta(days=offset), round(celsius, 1), rain if offset % 97 else None


def requests(rng: random.Random) -> Iterator[str]:
    time = datetime.fromisoformat("2024-03-01 08:00:00")
    for _ in range(300):
        time += timedelta(seconds=rng.randrange(40))
        path = rng.choices(["/", "/search", "/basket", "/checkout"], [6, 5, 2, 1])[0]
        status = rng.choices([200, 304, 404, 500], [40, 6, 3, 1])[0]
        ms = int(rng.lognormvariate(5 if path == "/checkout" else 3.5, 0.6))
        yield json.dumps({"time": str(time), "path": path, "status": status, "ms": ms})


def harbour_log(rng: random.Random) -> Iterator[str]:
    boats = ["the ferry", "a trawler", "the pilot boat", "a yacht", "an empty barge", "the tug"]
    deeds = ["left", "entered", "waited outside", "moored in", "crossed"]
    places = ["the harbour", "the north dock", "the inner basin", "the channel"]
    times = ["at dawn", "before noon", "in thick fog", "on the evening tide", "in heavy rain", "under a clear sky"]
    for _ in range(250):
        yield " ".join(rng.choices(words, range(len(words), 0, -1))[0] for words in (boats, deeds, places, times))


def main() -> None:
    write_csv(HERE / "sales.csv", "order_id day city category item quantity price coupon", sales(random.Random(1)))
    write_csv(HERE / "stores.csv", "city country opened", (store[:3] for store in STORES))
    write_csv(HERE / "flows.csv", "phone site up_flow down_flow", flows(random.Random(2)))
    for name, lines in (("requests.jsonl", requests(random.Random(3))), ("harbour.txt", harbour_log(random.Random(4)))):
        (HERE / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        write_csv(text := Path(scratch, "weather.csv"), "station day celsius rain_mm", weather(random.Random(5)))
        duckdb.read_csv(str(text)).write_parquet(str(HERE / "weather.parquet"))


if __name__ == "__main__":
    main()
