"""Holds one Spark application for mrsql, and runs its rounds of tasks.

Commands come on standard input and replies leave on standard output, both as frames. Blocks,
assignments and reports are opaque here. Functions of this file reach the executors by value.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import json
import os
import queue
import re
import shutil
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NoReturn

HEADER = "<II"
LAST = 0xFFFFFFFF
ENDED = LAST - 1
# Marks mrsql's own words, in hexadecimal, so that they can be found in a Java trace.
MARK = "mrsql-failure-"
DEFAULTS = {
    "spark.app.name": "mrsql",
    # With Kryo, Spark shuffles bytes as they are.
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.kryoserializer.buffer.max": "2047m",
    "spark.ui.showConsoleProgress": "false",
    "spark.python.task.killTimeout": "200ms",
}
# What names a file, an address or a role of one machine. An executor has its own.
LOCAL_VARIABLES = re.compile(
    r"AWS_(.*_FILE|CONTAINER_.*|ROLE_.*|(DEFAULT_)?PROFILE|CA_BUNDLE|EC2_METADATA_.*|METADATA_.*|IMDSV1_.*|PROXY_.*"
    r"|EXECUTION_ENV|LAMBDA_.*|BATCH_.*|ENDPOINT_URL_STS)"
)
KEY_VARIABLES = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN"}


def shared_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The caller's AWS_* variables that mean the same on every machine."""
    names = (name for name in environment if name.startswith("AWS_") and not LOCAL_VARIABLES.fullmatch(name))
    shared = {name: environment[name] for name in names if environment[name].strip()}
    # Keys come as a set, so that an executor's own token is never sent with the caller's keys.
    return dict.fromkeys(KEY_VARIABLES, "") | shared if "AWS_ACCESS_KEY_ID" in shared else shared


def read_frame(stream: IO[bytes]) -> tuple[int, bytes] | None:
    """A tag and its bytes, or None if the stream ends first."""
    header = stream.read(struct.calcsize(HEADER))
    if len(header) < struct.calcsize(HEADER):
        return None
    tag, length = struct.unpack(HEADER, header)
    payload = stream.read(length)
    return (tag, payload) if len(payload) == length else None


def write_frame(stream: IO[bytes], tag: int, payload: bytes) -> None:
    stream.write(struct.pack(HEADER, tag, len(payload)))
    stream.write(payload)


def failure(message: str, hint: str | None = None, report: str | None = None, is_fatal: bool = False) -> bytes:
    return json.dumps({"message": message, "hint": hint, "report": report, "is_fatal": is_fatal}).encode()


@dataclass
class Task:
    """What an executor needs to run a round's tasks."""

    program: str
    flag: str
    assignment: Any
    attachments: list[Any]
    credentials: dict[str, str]
    reports: Any
    is_fed: bool

    def __call__(self, index: int, items: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        """Runs mrsql on a partition's blocks, and yields the blocks that it makes, with their partitions."""
        from pyspark import SparkFiles

        environment = os.environ | self.credentials
        if folders := os.environ.get("SPARK_LOCAL_DIRS"):
            environment["TMPDIR"] = folders.split(",")[index % len(folders.split(","))]
        command, pipe = [SparkFiles.get(self.program), self.flag], subprocess.PIPE
        try:
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, pipesize=1 << 20)
        except OSError as error:
            hint = "executors need the system and processor type of this machine"
            raise RuntimeError(MARK + failure(f"an executor cannot run mrsql: {error}", hint).hex()) from None
        assert process.stdin and process.stdout
        fed = (block for _, block in items) if self.is_fed else ()
        try:
            # A task writes no block until it has read all. If it stops reading, its report says why.
            with contextlib.suppress(BrokenPipeError):
                write_frame(process.stdin, index, self.assignment.value)
                for block in itertools.chain(fed, *(attachment.value for attachment in self.attachments)):
                    write_frame(process.stdin, 0, block)
                write_frame(process.stdin, LAST, b"")
                process.stdin.flush()
            while (frame := read_frame(process.stdout)) and frame[0] != LAST:
                yield frame
            status = process.wait()
        finally:
            # The task ends when its input closes.
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            process.stdout.close()
            process.wait()
        if frame is None:
            hint = "if it ran out of memory, lower --memory; Spark's logs of the executor may say more"
            raise RuntimeError(MARK + failure(f"a task of mrsql ended with status {status}", hint).hex())
        if status != 0:
            hint = "every executor must reach the files by the paths that the query gives"
            raise RuntimeError(MARK + failure("a task failed", hint, frame[1].decode()).hex())
        self.reports.add([frame[1]])


@dataclass
class Windows:
    """For some tasks, the range of bytes that the wanted blocks end in."""

    ranges: dict[int, tuple[int, int]]

    def __call__(self, index: int, items: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        (start, end), offset = self.ranges[index], 0
        for _, block in items:
            offset += len(block)
            if start < offset <= end:
                yield index, block
            elif offset > end and start > 0:
                return


class Replies(list[bytes]):
    """The way back to mrsql. As an accumulator's value, it passes each report on as it comes."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.lock = stream, threading.Lock()

    def send(self, tag: int, payload: bytes) -> None:
        with self.lock, contextlib.suppress(BrokenPipeError):
            write_frame(self.stream, tag, payload)
            self.stream.flush()

    def extend(self, reports: Iterable[bytes]) -> None:
        for report in reports:
            self.send(LAST, report)


class Reports:
    """Spark's rule for an accumulator of reports."""

    def zero(self, _: list[bytes]) -> list[bytes]:
        return []

    def addInPlace(self, total: list[bytes], more: list[bytes]) -> list[bytes]:
        total.extend(more)
        return total


class Application:
    def __init__(self, start: dict[str, Any], replies: Replies) -> None:
        from pyspark import SparkConf, SparkContext

        conf = SparkConf(loadDefaults=False).setAll([*DEFAULTS.items(), *start["conf"]]).setMaster(start["master"])
        self.context = SparkContext(conf=conf)
        self.program, self.flag, self.replies = Path(start["program"]), start["flag"], replies
        self.context.addFile(self.program.as_uri())
        self.rounds: dict[int, Any] = {}
        self.shuffles: dict[tuple[int, ...], Any] = {}
        self.blocks: dict[int, list[bytes]] = {}
        self.attachments: dict[int, Any] = {}
        self.broadcasts: list[Any] = []
        self.reports = self.context.accumulator(replies, Reports())

    def broadcast(self, value: object) -> Any:
        self.broadcasts.append(self.context.broadcast(value))
        return self.broadcasts[-1]

    def declare(self, plan: dict[str, Any], assignment: bytes) -> None:
        from pyspark import StorageLevel

        tasks, inputs = plan["tasks"], tuple(plan["inputs"])
        if inputs and inputs not in self.shuffles:
            blocks = self.context.union([self.rounds[feeder] for feeder in inputs])
            self.shuffles[inputs] = blocks.partitionBy(tasks, int)
        for feed in set(plan["attachments"]) - self.attachments.keys():
            self.attachments[feed] = self.broadcast(self.blocks.pop(feed, []))
        attachments = [self.attachments[feed] for feed in plan["attachments"]]
        # In the closure, they are in no setting, command line or page of Spark's.
        credentials = shared_variables(os.environ) if plan["needs_credentials"] else {}
        shared = self.broadcast(assignment)
        task = Task(self.program.name, self.flag, shared, attachments, credentials, self.reports, bool(inputs))
        source = self.shuffles[inputs] if inputs else self.context.parallelize(range(tasks), tasks)
        self.rounds[plan["id"]] = source.mapPartitionsWithIndex(task)
        if plan["is_kept"]:
            self.rounds[plan["id"]].persist(StorageLevel.DISK_ONLY)

    def collect(self, number: int, windows: list[dict[str, int]]) -> None:
        ranges = {window["task"]: (window["start"], window["end"]) for window in windows}
        wanted = self.rounds[number].mapPartitionsWithIndex(Windows(ranges))
        for task, block in self.context.runJob(wanted, iter, list(ranges)):
            self.replies.send(task, block)

    def forget(self) -> None:
        for rdd in self.rounds.values():
            if rdd.is_cached:
                rdd.unpersist()
        for broadcast in self.broadcasts:
            broadcast.destroy()
        self.rounds, self.shuffles, self.blocks, self.attachments, self.broadcasts = {}, {}, {}, {}, []


def explain(error: Exception, doing: str) -> bytes:
    """mrsql's own words if the trace has them. Else its first line that names a cause, and the application ends."""
    text = str(error)
    if own := re.search(MARK + "([0-9a-f]{2,})", text):
        return bytes.fromhex(own[1])
    causes = re.findall(r"^(?:: |Caused by: |\w+Error: )(.*)", text, re.MULTILINE)
    return failure(f"Spark could not {doing}: {(causes or [text.strip()])[0]}", is_fatal=True)


def find_spark() -> bytes | None:
    """Makes pyspark importable, or says what is missing."""
    if home := os.environ.get("SPARK_HOME"):
        if not Path(home, "bin", "spark-submit").exists():
            return failure(f"SPARK_HOME is '{home}', which has no bin/spark-submit", "correct or unset it", None, True)
        sys.path[:0] = [str(path) for path in (Path(home, "python"), *Path(home, "python", "lib").glob("*.zip"))]
    if importlib.util.find_spec("pyspark") is None:
        hint = "install it with 'pip install pyspark', or set SPARK_HOME"
        return failure(f"cannot find Apache Spark: {sys.executable} has no pyspark", hint, None, True)
    java = os.path.join(os.environ["JAVA_HOME"], "bin", "java") if os.environ.get("JAVA_HOME") else "java"
    if shutil.which(java) is None:
        return failure(f"cannot find {java}, which Spark needs", "install Java 17, or set JAVA_HOME", None, True)
    return None


class Driver:
    """Runs commands in turn. A second thread reads them, so that it can stop the one that runs."""

    def __init__(self) -> None:
        # Java inherits standard output, and must not write among the frames.
        self.replies = Replies(os.fdopen(os.dup(1), "wb"))
        os.dup2(2, 1)
        self.commands: queue.Queue[tuple[dict[str, Any], bytes]] = queue.Queue()
        self.application: Application | None = None
        self.collections = self.cancelled = self.finished = 0

    def listen(self) -> NoReturn:
        while (command := read_frame(sys.stdin.buffer)) and (payload := read_frame(sys.stdin.buffer)):
            fields = json.loads(command[1])
            self.collections += "collect" in fields
            if "cancel" in fields:
                self.cancelled = self.collections
                threading.Thread(target=self.cancel, args=[self.cancelled], daemon=True).start()
            else:
                self.commands.put((fields, payload[1]))
        self.leave()

    def cancel(self, collection: int) -> None:
        """Insists until the collection has ended, since its job may not have been submitted yet."""
        while self.application and self.finished < collection:
            self.application.context.cancelJobGroup(str(collection))
            time.sleep(0.05)

    def leave(self) -> NoReturn:
        if self.application:
            with contextlib.suppress(Exception):
                self.application.context.stop()
        os._exit(0)

    def give_up(self, reason: bytes) -> NoReturn:
        self.replies.send(ENDED, reason)
        self.leave()

    def run(self) -> NoReturn:
        threading.Thread(target=self.listen, daemon=True).start()
        start, _ = self.commands.get()
        if missing := find_spark():
            self.give_up(missing)
        try:
            self.application = Application(start, self.replies)
            while True:
                self.obey(self.application, *self.commands.get())
        except Exception as error:  # noqa: BLE001 - any failure must reach the user as a message, not a trace
            self.give_up(explain(error, f"use the master {start['master']}"))

    def obey(self, application: Application, command: dict[str, Any], payload: bytes) -> None:
        if "attach" in command:
            application.blocks.setdefault(command["attach"], []).append(payload)
        elif "declare" in command:
            application.declare(command["declare"], payload)
        elif "forget" in command:
            application.forget()
        else:
            reason = b"null"
            try:
                if self.finished >= self.cancelled:
                    application.context.setJobGroup(str(self.finished + 1), "mrsql")
                    application.collect(command["collect"], command["windows"])
            except Exception as error:  # noqa: BLE001 - it ends the statement, and the session goes on
                reason = explain(error, "run the job") if self.finished >= self.cancelled else reason
            self.finished += 1
            self.replies.send(ENDED, reason)


if __name__ == "__main__":
    Driver().run()
