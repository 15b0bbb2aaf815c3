"""Proxies are on loopback, and lead to a server there whatever host they are asked for."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from reconciler.system.http import open_client
from reconciler.system.urls import proxy_for
from tests.rigs.ssh_relay import Relay


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())


@pytest.fixture
def port():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


def get(url, timeout=30, **environment):
    with open_client(environment, timeout) as client:
        return client.get(url).text


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.8.0.1:90", "[::1]"], ["a.test", "a.test.", "10.0.0.1"]),
        ("a.test", ["a.test", "b.A.test:81"], ["ba.test", "a.test.b"]),
        ("x.test, .A.test", ["b.a.test"], ["a.test"]),
        ("*.a.test", ["c.b.a.test"], ["a.test", "ba.test"]),
        ("a.test:443,b.test:81", ["a.test", "b.test:81"], ["a.test:81", "b.test"]),
        ("10.1.0.0/8,fd00::/8", ["10.9.8.7", "[fd12::1]:5"], ["11.0.0.1", "10.test"]),
        ("10.0.0.1,[fd00::1]:81,fd00::2", ["10.0.0.1", "[fd00::1]:81", "[fd00::2]"], ["[fd00::1]"]),
        ("0.1,:443,,/", [], ["10.0.0.1", "a.test"]),
        ("a.test,*", ["b.test", "10.0.0.1"], []),
    ],
)
def test_no_proxy(no_proxy, direct, proxied):
    environment = {"https_proxy": "proxy.test:3128", "NO_PROXY": no_proxy}
    chosen = [proxy_for(f"https://{host}/x", environment) for host in direct + proxied]
    assert chosen == [""] * len(direct) + ["http://proxy.test:3128"] * len(proxied)


def test_each_scheme_has_its_variable_and_upper_case_wins():
    environment = {"HTTPS_PROXY": "socks5://upper", "https_proxy": "lower"}
    assert proxy_for("https://a.test", environment) == "socks5://upper"
    assert proxy_for("http://a.test", environment) == ""


def test_an_http_proxy_is_asked_for_the_whole_url(port):
    assert get("http://a.test/x", HTTP_PROXY=f"127.0.0.1:{port}") == "http://a.test/x"


def test_a_socks_proxy_resolves_the_name(port):
    with Relay(port, "socks5") as relay:
        proxy = f"socks5://proxy%20user:proxy-secret@127.0.0.1:{relay.port}"
        assert get("http://a.test/x", HTTP_PROXY=proxy) == "/x"
    assert relay.asked_for == ["a.test:80"]


def test_a_silent_socks_proxy_meets_the_timeout():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(httpx.TimeoutException):
        get("http://a.test", 0.1, HTTP_PROXY=f"socks5://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("proxy", ["ftp://me:hunter2@127.0.0.1", "me:hunter2@127.0.0.1:x", "://"])
def test_an_unusable_proxy_is_named_and_not_shown(proxy):
    with pytest.raises(httpx.ProxyError, match=r"^HTTP_PROXY is not an http, https or socks5 URL$"):
        get("http://a.test", HTTP_PROXY=proxy)


def test_a_missing_certificate_file_matters_only_to_https(port, tmp_path):
    missing = str(tmp_path / "missing")
    assert get(f"http://127.0.0.1:{port}/x", SSL_CERT_FILE=missing) == "/x"
    with pytest.raises(httpx.ConnectError, match="SSL_CERT_FILE"):
        get(f"https://127.0.0.1:{port}/x", SSL_CERT_FILE=missing)
