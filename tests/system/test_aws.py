"""A session follows the environment that it is given. The process's holds decoys throughout."""

import json
import subprocess
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from botocore.exceptions import NoCredentialsError, ProfileNotFound

from reconciler.system.aws import AssumedRole, AwsOptions, AwsSession
from tests.rigs.front import Front, authority  # noqa: F401
from tests.rigs.programs import require
from tests.rigs.ssh_relay import Relay

ROLE = "arn:aws:iam::{}:role/r"
KEYS = {"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "s"}


@pytest.fixture
def session(tmp_path, monkeypatch, moto_server):
    decoy = tmp_path / "decoy"
    (decoy / ".aws").mkdir(parents=True)
    (decoy / ".aws/credentials").write_text(profile("default", "decoy"))
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "PROFILE", "DEFAULT_REGION", "ROLE_ARN"):
        monkeypatch.setenv(f"AWS_{name}", "decoy")
    for name in ("HOME", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CA_BUNDLE", "DECOY"):
        monkeypatch.setenv(name, str(decoy))
    for name in ("AWS_ENDPOINT_URL_STS", "HTTP_PROXY"):
        monkeypatch.setenv(name, f"{moto_server.endpoint}/decoy")
    (tmp_path / ".aws").mkdir()
    base = {
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": moto_server.endpoint,
    }
    return lambda more, **options: AwsSession(base | more, tmp_path, AwsOptions(**options))


def profile(name, access_key):
    return f"[{name}]\naws_access_key_id = {access_key}\naws_secret_access_key = s\n"


def account(session):
    return session.client("sts").get_caller_identity()["Account"]


def test_nothing_comes_from_the_process(session, moto_server):
    with pytest.raises(NoCredentialsError):
        session({}).client("sts")
    assert session({}).region is None
    client = session(KEYS).client("sts")
    assert (client.meta.endpoint_url, client.meta.config.proxies) == (moto_server.endpoint, {})


@pytest.mark.parametrize(
    ("environment", "options", "expected"),
    [
        ({}, {}, "home"),
        ({"AWS_PROFILE": "named"}, {}, "named"),
        (KEYS | {"AWS_PROFILE": "named"}, {}, "variable"),
        (KEYS, {"profile": "named"}, "named"),
        (KEYS, {"access_key": "block", "secret_key": "s"}, "block"),
        ({"AWS_SHARED_CREDENTIALS_FILE": "other"}, {}, "other"),
        ({}, {"credentials_files": ("~/.aws/credentials", "other")}, "other"),
    ],
)
def test_the_order_of_credentials(session, tmp_path, environment, options, expected):
    (tmp_path / ".aws/credentials").write_text(
        profile("default", "home") + profile("named", "named")
    )
    (tmp_path / "other").write_text(profile("default", "other"))
    assert session(environment, **options).get_credentials().access_key == expected


def test_a_profile_that_does_not_exist_falls_back_on_nothing(session):
    with pytest.raises(ProfileNotFound):
        session(KEYS, profile="absent").client("sts")


def test_roles(session, tmp_path):
    (tmp_path / "token").write_text("a-token\n")
    (tmp_path / ".aws/config").write_text(
        profile("profile base", "base")
        + "[profile r]\nregion = eu-west-1\nsource_profile = base\n"
        + f"role_arn = {ROLE.format('1' * 12)}"
    )
    assert account(session({}, profile="r")) == "1" * 12
    assert session({}, profile="r").region == "eu-west-1"
    pod = {"AWS_ROLE_ARN": ROLE.format("2" * 12), "AWS_WEB_IDENTITY_TOKEN_FILE": "token"}
    assert account(session(pod)) == "2" * 12
    assert account(session(pod, roles=(AssumedRole(arn=ROLE.format("3" * 12)),))) == "3" * 12


def test_a_credential_process_gets_the_stacks_environment(session, tmp_path):
    answer = json.dumps({"Version": 1, "AccessKeyId": "$KEY$DECOY", "SecretAccessKey": "s"})
    (tmp_path / "keys.sh").write_text(f"cat <<END\n{answer}\nEND\n")
    (tmp_path / ".aws/config").write_text("[default]\ncredential_process = /bin/sh keys.sh\n")
    assert session({"KEY": "mine"}).get_credentials().access_key == "mine"


def test_no_proxy_is_compared_with_the_host_of_each_request(session):
    proxies = {"HTTPS_PROXY": "127.0.0.1:1", "NO_PROXY": "ec2.eu-west-1.amazonaws.com"}
    made = session(KEYS | proxies | {"AWS_ENDPOINT_URL": ""})

    def proxy(region):
        client = made.client("ec2", region=region)
        return client._endpoint.http_session._proxy_config.proxy_url_for(client.meta.endpoint_url)

    assert (proxy("eu-west-1"), proxy("eu-west-2")) == (None, "http://127.0.0.1:1")


def test_a_folder_of_authorities_is_trusted(session, authority, tmp_path):  # noqa: F811
    (tmp_path / "private.pem").write_bytes(authority.path.read_bytes())
    subprocess.run([require("openssl"), "rehash", tmp_path], check=True)
    with closing(Front(lambda _: (200, b""), authority)) as front:
        made = session(KEYS | {"AWS_ENDPOINT_URL": front.tls_url, "SSL_CERT_DIR": str(tmp_path)})
        made.client("s3").head_bucket(Bucket="states")
    assert len(front.requests) == 1


def test_retry_after_is_waited_out(session, authority, monkeypatch):  # noqa: F811
    answers, pauses = [(503, b"", {"Retry-After": "17"}), (200, b"")], []
    with closing(Front(lambda _: answers.pop(0), authority)) as front:
        client = session(KEYS | {"AWS_ENDPOINT_URL": front.url}).client("s3")
        monkeypatch.setattr(time, "sleep", pauses.append)
        client.head_bucket(Bucket="states")
    assert not answers
    assert 2 < max(pauses) <= 17


@pytest.fixture
def credentials_url():
    """A server on loopback that stands for the metadata service and the container's agent."""
    keys = {"AccessKeyId": "served", "SecretAccessKey": "s", "Token": "t"}
    document = json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(document if self.path.endswith("/role") else b"role")

        def do_PUT(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_fetching_credentials_ignores_the_proxy_of_the_process(
    session, credentials_url, monkeypatch
):
    for name in ("no_proxy", "NO_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    metadata = {
        "AWS_EC2_METADATA_DISABLED": "",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": credentials_url,
    }
    container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{credentials_url}role"}
    for environment in (metadata, container):
        assert session(environment).get_credentials().access_key == "served"


def test_fetching_credentials_chooses_the_proxy_of_the_stack(session):
    """It only asks which proxy would be used, and sends nothing."""
    plain, secure = "http://127.0.0.1:1", "http://127.0.0.1:2"
    made = session({"HTTP_PROXY": plain, "HTTPS_PROXY": secure, "NO_PROXY": "exempt.test"})
    urls = ("http://keys.test/", "https://keys.test/", "https://exempt.test/")

    def proxies(fetcher):
        return list(map(fetcher._session._proxy_config.proxy_url_for, urls))

    assert proxies(made._metadata_fetcher()) == [plain, secure, None]
    assert proxies(made._container_fetcher()) == [None, secure, None]


def test_calls_go_through_a_socks_proxy(session, moto_server):
    with Relay(int(moto_server.endpoint.rpartition(":")[2]), "socks5") as relay:
        proxy = f"socks5://proxy%20user:proxy-secret@127.0.0.1:{relay.port}"
        assert account(session(KEYS | {"HTTP_PROXY": proxy, "AWS_ENDPOINT_URL": "http://sts.test"}))
    assert relay.asked_for == ["sts.test:80"]


def test_an_invalid_proxy_is_not_taken_for_a_lost_request(session, moto_server):
    endpoint = moto_server.endpoint.replace("127.0.0.1", "0.0.0.0")  # Loopback takes no proxy.
    made = session(KEYS | {"HTTP_PROXY": "ftp://127.0.0.1:1", "AWS_ENDPOINT_URL": endpoint})
    with pytest.raises(ValueError, match=r"^HTTP_PROXY is not an http"):
        account(made)


def test_sessions_leave_nothing_in_the_loader_that_they_share(session):
    loaders = [session(KEYS).get_component("data_loader") for _ in range(3)]
    assert len(loaders[-1].search_paths) == 1


def test_a_credential_process_that_hangs_is_ended(session, tmp_path, monkeypatch):
    monkeypatch.setattr("reconciler.system.aws.PROCESS_SECONDS", 0.1)
    (tmp_path / ".aws/config").write_text("[default]\ncredential_process = /bin/sleep 600\n")
    with pytest.raises(TimeoutError, match="did not end"):
        session({}).get_credentials()
