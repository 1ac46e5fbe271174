"""The tests' own way to the S3 server, and a relay that stands between it and mrsql."""

import hashlib
import hmac
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit


class Server:
    """The bucket `test` on the server that server.sh has started."""

    def __init__(self) -> None:
        # Without these, mrsql would look for credentials and a server elsewhere.
        endpoint = urlsplit(os.environ["AWS_ENDPOINT_URL"])
        self.key_id, self.secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        if endpoint.hostname != "127.0.0.1" or not self.key_id or not self.secret:
            raise RuntimeError("source server.sh and call start_s3 first")
        self.host = endpoint.netloc

    def send(self, method: str, path: str, headers: dict[str, str], body: bytes) -> tuple[int, dict[str, str], bytes]:
        connection = HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, path, body or None, headers)
            answer = connection.getresponse()
            return answer.status, dict(answer.getheaders()), answer.read()
        finally:
            connection.close()

    def ask(self, method: str, key: str, query: dict[str, str] | None = None, body: bytes = b"") -> bytes:
        """Makes a request with a version 4 signature."""
        now, digest = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), hashlib.sha256(body).hexdigest()
        path, search = quote(f"/test/{key}"), urlencode(sorted((query or {}).items()), quote_via=quote)
        headers = {"host": self.host, "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
        lines = [method, path, search, *(f"{name}:{value}" for name, value in headers.items()), "", names, digest]
        text = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256("\n".join(lines).encode()).hexdigest()])
        signature = f"AWS4{self.secret}".encode()
        for step in [*scope.split("/"), text]:
            signature = hmac.digest(signature, step.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
        )
        status, _, answer = self.send(method, f"{path}?{search}", headers, body)
        if status != 200:
            raise RuntimeError(f"{method} {path}: {status} {answer!r}")
        return answer

    def keys(self, prefix: str) -> list[str]:
        return sorted(
            re.findall("<Key>(.*?)</Key>", self.ask("GET", "", {"list-type": "2", "prefix": prefix}).decode())
        )

    def uploads(self, prefix: str) -> list[str]:
        """The keys of the uploads that are neither completed nor aborted."""
        keys = re.findall("<Key>(.*?)</Key>", self.ask("GET", "", {"uploads": ""}).decode())
        return [key for key in keys if prefix in key]


@dataclass
class Request:
    method: str
    path: str
    is_answered: bool = False
    answer_bytes: int = 0

    @property
    def is_part(self) -> bool:
        return "partNumber=" in self.path

    @property
    def is_completion(self) -> bool:
        return self.method == "POST" and "uploadId=" in self.path


class Relay(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, target: Server) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.target, self.url = target, f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        # Sees each request first. A status that it returns is the answer.
        self.judge: Callable[[Request], int | None] = lambda _: None
        self.most_at_once = 0

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def wait_for(self, wanted: Callable[[Request], bool]) -> None:
        deadline = time.monotonic() + 60
        while not any(map(wanted, self.requests)):
            if time.monotonic() > deadline:
                raise TimeoutError("the request never came")
            time.sleep(0.01)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Relay

    def relay(self) -> None:
        relay, request = self.server, Request(self.command, self.path)
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        relay.requests.append(request)
        relay.most_at_once = max(relay.most_at_once, sum(not other.is_answered for other in relay.requests))
        status, headers, answer = relay.judge(request), dict[str, str](), b""
        if status is None:
            status, headers, answer = relay.target.send(self.command, self.path, dict(self.headers), body)
        request.is_answered, request.answer_bytes = True, len(answer)
        self.send_response_only(status)
        headers.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": str(len(answer))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
