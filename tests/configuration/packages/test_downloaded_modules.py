import hashlib
import shutil
import subprocess
import tarfile
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from reconciler.configuration import downloads
from reconciler.configuration.packages import fetching
from reconciler.system import http
from reconciler.system.archives import Quota
from tests.rigs.module_server import HOST, packed
from tests.rigs.programs import require


def files(name):
    return {"main.tf": f'output "{name}" {{ value = 1 }}', "run.sh": "#!/bin/sh\n"}


def call(source, version=None):
    line = f'version = "{version}"' if version else ""
    return f'module "m" {{\n source = "{source}"\n {line}\n}}'


def installed(configuration):
    (name,) = configuration.root.children["m"].module.outputs
    return name


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(downloads, "_RETRY_DELAYS", (0, 0))


@pytest.mark.parametrize(
    ("asked", "waited"), [("7", 7), (formatdate(1030), 30), ("soon", 0), ("3600", None)]
)
def test_retry_after_is_waited_out_unless_it_is_too_long(
    folder, server, monkeypatch, asked, waited
):
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0, time=lambda: 1000)
    monkeypatch.setattr(downloads, "time", clock)
    monkeypatch.setattr(http, "time", clock)
    server.pages["/m.zip"] = [(429, {"Retry-After": asked}, b""), packed(files("one"))]
    if waited is None:
        assert "wait for 3600 s" in str(folder.errors(call(f"{server.url}/m.zip")))
    else:
        assert (installed(folder.load(call(f"{server.url}/m.zip"))), pauses) == ("one", [waited])


@pytest.fixture
def app(folder, server, tmp_path):
    """The address of a module in a registry, which has three releases."""
    (tmp_path / "tofurc").write_text(server.cli_config())
    folder.environment["TF_CLI_CONFIG_FILE"] = str(tmp_path / "tofurc")
    folder.environment["TF_TOKEN_" + HOST.replace(".", "_")] = "hunter2"
    for version, name in {"1.0.0": "one", "1.10.0": "ten", "2.0.0-rc1": "candidate"}.items():
        server.publish(version, files(name))
    return f"{HOST}/acme/app/null"


def test_hashicorps_registry_is_never_asked(folder, server, app, tmp_path):
    ours = server.cli_config().replace(HOST, "registry.opentofu.org")
    theirs = server.cli_config().replace(HOST, "registry.terraform.io").replace("/v1/", "/no/")
    (tmp_path / "tofurc").write_text(ours + theirs)
    assert installed(folder.load(call(app.replace(HOST, "registry.terraform.io")))) == "ten"


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_archives_are_unpacked(folder, server, kind):
    server.pages[f"/a.{kind}"] = packed(files("one"), kind)
    assert installed(folder.load(call(f"{server.url}/a.{kind}"))) == "one"
    mode = (folder.root / ".terraform/modules/m/run.sh").stat().st_mode & 0o7777
    assert mode == (0o644 if kind == "zip" else 0o755)


def test_parameters_are_ours_or_the_servers(folder, server):
    server.pages["/get"] = archive = packed(files("one"))
    source = f"{server.url}/get?archive=zip&sig=a%2Fb&checksum=sha256:"
    assert "checksum mismatch" in str(folder.errors(call(source + "0" * 64)))
    assert installed(folder.load(call(source + hashlib.sha256(archive).hexdigest()))) == "one"
    assert server.requests[-1] == ("/get?sig=a%2Fb", None)


def test_a_page_can_point_at_the_module(folder, server):
    server.pages["/header"] = (204, {"X-Terraform-Get": "./page"}, b"")
    server.pages["/page"] = b'<head><meta name="terraform-get" content="/a.zip//x"></head>'
    server.pages["/a.zip"] = packed({"x/y/main.tf": files("one")["main.tf"]})
    server.pages["/loop"] = (204, {"X-Terraform-Get": "/loop"}, b"")
    server.pages["/plain"] = b"<p>"
    assert installed(folder.load(call(f"{server.url}/header//*"))) == "one"
    assert "too many times" in str(folder.errors(call(f"{server.url}/loop")))
    assert "does not say where" in str(folder.errors(call(f"{server.url}/plain")))


def test_logins_are_sent_and_never_shown(folder, server, tmp_path):
    source = server.url.replace("//", "//u:hunter2@") + "/a.zip?token=hunter2"
    errors = str(folder.errors(call(source)))
    assert "404" in errors and "hunter2" not in errors
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login u password hunter2\n")
    folder.environment["HOME"] = str(tmp_path)
    folder.errors(call(f"{server.url}/a.zip"))
    assert [login for _, login in server.requests] == ["Basic dTpodW50ZXIy"] * 2


def test_a_passing_failure_is_retried(folder, server):
    archive = packed(files("one"))
    cut_short = (200, {"Content-Length": 10_000}, archive + b"left over")
    server.pages["/a.zip"] = [(503, {}, b""), cut_short, archive]
    assert installed(folder.load(call(f"{server.url}/a.zip"))) == "one"


def test_changed_content_is_not_taken_unasked(folder, server):
    server.pages["/a.zip"] = packed(files("one"))
    folder.load(call(f"{server.url}/a.zip"))
    server.pages["/a.zip"] = packed(files("two"))
    shutil.rmtree(folder.root / ".terraform")
    shutil.rmtree(folder.cache)
    assert "changed at its source" in str(folder.errors())
    assert installed(folder.load(upgrade=True)) == "two"


def test_an_archive_stays_in_its_folder(folder, server, tmp_path):
    outside = str(tmp_path / "outside")
    unsafe = [
        {"../../../../outside": "x"},
        {outside: "x"},
        {"link": (tarfile.SYMTYPE, outside)},
        {"link": (tarfile.SYMTYPE, str(tmp_path)), "link/outside": "x"},
        {"link": (tarfile.SYMTYPE, str(tmp_path)), "link/outside": (tarfile.SYMTYPE, "x")},
        {"a": (tarfile.SYMTYPE, "b/.."), "b": (tarfile.SYMTYPE, ".")},
        {"hard": (tarfile.LNKTYPE, outside)},
        {"pipe": (tarfile.FIFOTYPE, "")},
    ]
    for members in unsafe:
        server.pages["/a.tar"] = packed(members, "tar")
        assert "archive" in str(folder.errors(call(f"{server.url}/a.tar")))
        assert not list(tmp_path.rglob("outside"))
    server.pages["/a.tar"] = packed(
        {"main.tf": (tarfile.SYMTYPE, "x"), "x": files("one")["main.tf"]}, "tar"
    )
    assert installed(folder.load()) == "one"


def test_an_archive_is_limited_and_may_be_damaged(folder, server, monkeypatch):
    monkeypatch.setattr(fetching, "QUOTA", Quota(files=5, size=1000))
    for members in [{"big": "0" * 1001}, dict.fromkeys("abcdef", "")]:
        server.pages["/a.zip"] = packed(members)
        assert "too large" in str(folder.errors(call(f"{server.url}/a.zip")))
    server.pages["/a.zip"] = b"<html>Sign in</html>"
    assert "Cannot unpack" in str(folder.errors())


def test_a_registry_gives_the_newest_match_and_alone_gets_the_token(folder, server, app):
    configuration = folder.load(call(app))
    assert installed(configuration) == "ten"
    assert configuration.root.children["m"].directory == ".terraform/modules/m/top"
    assert [login for _, login in server.requests] == ["Bearer hunter2", "Bearer hunter2", None]
    server.pages["/v1/acme/app/null/1.0.0/download"] = {"location": "/files/1.0.0.zip//top"}
    assert installed(folder.load(call(app, "~> 1.0.0"))) == "one"
    assert installed(folder.load(call(app, "2.0.0-rc1"))) == "candidate"
    assert "1.0.0, 1.10.0" in str(folder.errors(call(app, ">= 3")))
    assert "Module not found" in str(folder.errors(call(f"{app}x")))


def test_a_registry_is_discovered_over_tls_and_shared_with_opentofu(folder, server, tmp_path):
    def tofu_get():
        subprocess.run(
            [require("tofu"), "get"], cwd=folder.root, env=folder.environment, check=True
        )

    server.use_tls(tmp_path / "certificate.pem")
    server.pages["/.well-known/terraform.json"] = {"modules.v1": "/v1/", "login.v1": {}}
    server.publish("1.0.0", files("one"))
    assert "certificate" in str(
        folder.errors(call(f"127.0.0.1:{server.server_port}/acme/app/null"))
    )
    folder.environment["SSL_CERT_FILE"] = str(tmp_path / "certificate.pem")
    ours = folder.load().root.children["m"].directory
    server.requests.clear()
    tofu_get()
    assert not server.requests
    shutil.rmtree(folder.root / ".terraform")
    server.publish("1.1.0", files("two"))
    tofu_get()
    assert folder.load().root.children["m"].directory == ours
    shutil.rmtree(folder.root / ".terraform")
    server.publish("1.2.0", files("three"))
    assert installed(folder.load()) == "two"


def test_a_restart_keeps_the_version(folder, server, app):
    folder.load(call(app, "~> 1.0"))
    server.publish("1.11.0", files("eleven"))
    shutil.rmtree(folder.root / ".terraform")
    shutil.rmtree(folder.cache)
    folder.restart()
    assert installed(folder.load()) == "ten"
    server.requests.clear()
    assert installed(folder.load(call(app, ">= 1.1"))) == "ten" and not server.requests
    assert installed(folder.load(upgrade=True)) == "eleven"


def test_an_absolute_path_is_linked_and_stays_editable(folder):
    folder.write({"../shared/main.tf": files("one")["main.tf"]})
    configuration = folder.load(call(folder.root.parent / "shared"))
    assert configuration.root.children["m"].directory == ".terraform/modules/m"
    assert folder.root.parent / "shared" in configuration.folders
    assert installed(folder.load({"../shared/main.tf": files("two")["main.tf"]})) == "two"


def test_s3_gives_an_archive_or_a_prefix_with_the_stacks_settings(folder, aws, monkeypatch):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="modules")
    s3.put_object(Bucket="modules", Key="a.zip", Body=packed(files("one")))
    s3.put_object(Bucket="modules", Key="b/main.tf", Body=files("two")["main.tf"])
    s3.put_object(Bucket="modules", Key="bb/other.tf", Body="not HCL")
    monkeypatch.setenv("AWS_PROFILE", "of-the-process")
    folder.environment.update(aws.environment)
    assert installed(folder.load(call(f"s3::{aws.endpoint}/modules/a.zip"))) == "one"
    assert installed(folder.load(call(f"s3::{aws.endpoint}/modules/b"))) == "two"
    assert "NoSuchKey" in str(folder.errors(call(f"s3::{aws.endpoint}/modules/c.zip")))
    assert "no objects" in str(folder.errors(call(f"s3::{aws.endpoint}/modules/c")))
