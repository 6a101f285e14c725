"""HTTP to the API server, the kubelet and the agent, all on the guest's loopback."""

import functools
import http.client
import json
import ssl
from pathlib import Path
from typing import Any

API_SERVER, KUBELET, KUBELET_READ_ONLY, AGENT = 6443, 10250, 10255, 10147
CERT, KEY, TOKENS = "/lab/in/lab.crt", "/lab/in/lab.key", "/lab/in/tokens.csv"


@functools.cache
def token() -> str:
    return Path(TOKENS).read_text().split(",")[0]


@functools.cache
def tls() -> ssl.SSLContext:
    return ssl.create_default_context(cafile=CERT)


def request(
    port: int, path: str, body: Any = None, method: str | None = None, timeout: float | None = 90
) -> http.client.HTTPResponse:
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=timeout, context=tls())
        if port in (API_SERVER, KUBELET)
        else http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    )
    kind = "merge-patch+json" if method == "PATCH" else "json"
    headers = {"Content-Type": f"application/{kind}"}
    if port == API_SERVER:
        headers["Authorization"] = f"Bearer {token()}"
    method = method or ("POST" if body else "GET")
    connection.request(method, path, body and json.dumps(body), headers)
    response = connection.getresponse()
    if response.status >= 300:
        raise OSError(f"{path}: {response.status} {response.read()[:500]!r}")
    return response


def api(path: str, body: Any = None, method: str | None = None) -> Any:
    return json.load(request(API_SERVER, path, body, method))


def agent_status() -> Any:
    return json.load(request(AGENT, "/api/v1/status"))


def agent_deaths() -> Any:
    return json.load(request(AGENT, "/api/v1/deaths"))["deaths"]
