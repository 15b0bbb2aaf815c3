import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from reconciler.configuration.versions import Constraints
from reconciler.language.addresses import ProviderAddress
from reconciler.language.diagnostics import DiagnosticError
from reconciler.providers.host import ProviderHost
from reconciler.providers.install import packages
from reconciler.providers.install.lock_file import normalized
from reconciler.providers.install.packages import PLATFORM
from reconciler.providers.install.signatures import is_signed
from tests.rigs.command import reconciler
from tests.rigs.plugins import LAB, Site, install_script, real_mirror, real_plugin, requiring
from tests.rigs.registry import ProviderRegistry, Signer, archive_of

RANDOM = ProviderAddress.implied("random")


@pytest.fixture(scope="module")
def signer():
    with Signer() as signer:
        yield signer


@pytest.fixture
def registry(signer, site):
    with ProviderRegistry(signer) as registry:
        site.settings(registry.as_registry())
        site.write(requiring(LAB))
        yield registry


def package(content="program", name="lab"):
    return archive_of({f"terraform-provider-{name}_v1": content, "docs/LICENSE": "text"})


def installed(site, **options):
    """What a process that has just started would run."""
    [served] = site.open(ProviderHost(site.root / "cache"), **options).served_by.values()
    return served.removeprefix("plugin ")


def stored_programs(site):
    return list(site.root.glob("cache/providers/*/packages/*/terraform-provider-*"))


def lock_file(site):
    return site.directory / ".terraform.lock.hcl"


def test_a_real_provider_is_installed_and_locked_just_as_opentofu_does(registry, site, host):
    program = real_plugin("random")
    archive = archive_of({program.name: program.read_bytes()})
    registry.publish(RANDOM, "3.9.0", archive)
    site.write(requiring("hashicorp/random", "!=3.1, ~>3, >=2, <= 4, 3.9"))
    seen = []
    providers = site.open(host, write_lock_file=True, progress=lambda *step: seen.append(step))
    assert "random_pet" in providers.schema(RANDOM).resources
    assert seen[-1] == (f"{RANDOM} 3.9.0", len(archive), len(archive))

    ours = lock_file(site).read_text()
    site.tofu("init", "-lockfile=readonly")
    lock_file(site).unlink()
    site.tofu("providers", "lock")
    assert lock_file(site).read_text().split("\n\n")[1:] == ours.split("\n\n")[1:]


def test_constraints_are_spelled_as_opentofu_demands(site):
    site.mirrors(real_mirror("random"))
    version = real_plugin("random").parts[-3]
    text = f">= {version}, ~> {version}, <={version}, ={version}, ~> {version[:3]}, >1, <99, !=1"
    site.write(requiring("hashicorp/random", text))
    site.tofu("init")
    assert f'"{normalized(Constraints.parse(text))}"' in lock_file(site).read_text()


def test_a_restart_never_upgrades_and_needs_no_network(registry, site):
    registry.publish(LAB, "1.0.0", package("one"))
    registry.publish(LAB, "2.0.0-beta", package("beta"))
    assert installed(site) == "1.0.0"
    registry.publish(LAB, "1.1.0", package("two"))
    registry.requests.clear()
    assert (installed(site), registry.requests) == ("1.0.0", [])
    assert not lock_file(site).exists()

    site.write(requiring(LAB, "~> 1.0"))
    assert installed(site) == "1.1.0"
    registry.publish(LAB, "1.2.0", package("three"))
    site.write("locals {}")
    assert installed(site, stored_types={LAB: frozenset({"lab_thing"})}) == "1.1.0"
    site.write(requiring(LAB, "~> 1.0"))
    assert installed(site, upgrade=True) == "1.2.0"


def test_the_lock_file_decides_the_version(registry, site):
    registry.publish(LAB, "1.0.0", package("one"))
    installed(site, write_lock_file=True)
    lock_file(site).write_bytes(
        b"\xef\xbb\xbf" + lock_file(site).read_bytes().replace(b"\n", b"\r\n")
    )
    registry.publish(LAB, "2.0.0", package("two"))
    site.write(requiring(LAB, ">= 1"))
    assert installed(site) == "1.0.0"
    site.write(requiring(LAB, ">= 2"))
    with pytest.raises(DiagnosticError, match=r"(?s)main\.tf line 3.*init --upgrade"):
        installed(site)
    assert installed(site, upgrade=True, write_lock_file=True) == "2.0.0"
    assert '"2.0.0"' in lock_file(site).read_text()


@pytest.mark.parametrize("kept", ["h1:", "zh:"])
def test_a_release_that_was_replaced_and_signed_anew_is_refused(registry, site, kept):
    registry.publish(RANDOM, "1.0.0", package("good", "random"))
    site.write(requiring("hashicorp/random"))
    installed(site, write_lock_file=True)
    dropped = "zh:" if kept == "h1:" else "h1:"
    lines = [line for line in lock_file(site).read_text().splitlines(True) if dropped not in line]

    def colleague(name):
        other = Site(site.root / name, requiring("hashicorp/random"))
        other.settings(registry.as_registry())
        lock_file(other).write_text("".join(lines))
        return other

    assert installed(colleague("early")) == "1.0.0"
    registry.publish(RANDOM, "1.0.0", package("evil", "random"))
    late = colleague("late")
    with pytest.raises(DiagnosticError, match="does not match the lock file"):
        installed(late)
    assert stored_programs(late) == []


def terraform_lock(site, checksum="zh:" + "1" * 64):
    text = 'provider "registry.terraform.io/hashicorp/random" {\n  version = "1.0.0"\n'
    lock_file(site).write_text(f'{text}  hashes = [\n    "{checksum}",\n  ]\n}}\n')
    site.write(requiring("hashicorp/random"))


def warnings_of(site, **options):
    found = site.open(ProviderHost(site.root / "cache"), **options).warnings
    return " ".join(f"{one.summary}: {one.detail}" for one in found)


def test_terraforms_lock_file_pins_the_version_of_opentofus_build(registry, site, signer):
    for version in ("1.0.0", "2.0.0"):
        registry.publish(RANDOM, version, package(version, "random"))
    terraform_lock(site)
    theirs = lock_file(site).read_text()
    with ProviderRegistry(signer) as hashicorp:
        ours, other = (one.as_registry().split("host ") for one in (registry, hashicorp))
        site.settings(f"host {ours[1]}host {other[2]}")
        assert installed(site) == "1.0.0"
        registry.requests.clear()
        assert "in the registry registry.opentofu.org" in (said := warnings_of(site))
        assert "and their signature" in said
        assert (registry.requests, hashicorp.requests) == ([], [])

    warnings_of(site, write_lock_file=True)
    assert theirs in lock_file(site).read_text()
    assert (installed(site), warnings_of(site)) == ("1.0.0", "")
    shutil.rmtree(site.root / "cache")
    registry.publish(RANDOM, "1.0.0", package("evil", "random"))
    with pytest.raises(DiagnosticError, match="does not match the lock file"):
        installed(site)


def test_terraforms_checksums_count_wherever_they_can(registry, site):
    download = registry.publish(RANDOM, "1.0.0", package("same", "random"))
    terraform_lock(site, f"zh:{download['shasum']}")
    assert warnings_of(site) == ""

    terraform_lock(site)
    site.mirrors(site.root / "mirror")
    install_script(site.root / "mirror", RANDOM, "1.0.0", "")
    assert "No checksum was verified" in warnings_of(site)
    install_script(site.root / "mirror", RANDOM._replace(host="registry.terraform.io"), "1.0.0", "")
    with pytest.raises(DiagnosticError, match="does not match the lock file"):
        installed(site)


def test_init_shows_a_registrys_warnings_once(registry, site):
    registry.publish(LAB, "1.0.0", package())
    registry.documents["/v1/tests/lab/versions"]["warnings"] = ["It has moved to acme/lab."]
    done = reconciler("init", cwd=site.directory, env=site.environment)
    assert done.stderr.count("It has moved to acme/lab.") == 1


def alter_archive(registry, download):
    registry.documents[download["download_url"]] = package("evil")


def alter_archive_and_checksum(registry, download):
    alter_archive(registry, download)
    download["shasum"] = "1" * 64


def alter_list(registry, download):
    registry.documents[download["shasums_url"].removeprefix(registry.url)] += b"\n"


def alter_signature(registry, download):
    registry.documents[download["shasums_signature_url"]] = b"nonsense"


def alter_key(registry, download):
    with Signer("ed25519") as stranger:
        download["signing_keys"]["gpg_public_keys"] = [
            {"ascii_armor": stranger.key},
            {"ascii_armor": "nonsense"},
        ]


@pytest.mark.parametrize(
    ("tamper", "complaint"),
    [
        (alter_archive, "checksum mismatch"),
        (alter_archive_and_checksum, "checksum mismatch"),
        (alter_list, "Invalid provider signature"),
        (alter_signature, "Invalid provider signature"),
        (alter_key, "Invalid provider signature"),
        (lambda _, download: download.pop("signing_keys"), "not signed"),
        (lambda _, download: download.update(protocols=["4.0"]), "Incompatible"),
        (lambda _, download: download.pop("shasum"), "unexpected answer"),
    ],
)
def test_a_tampered_registry_installs_nothing(registry, site, tamper, complaint):
    tamper(registry, registry.publish(LAB, "1.0.0", package()))
    with pytest.raises(DiagnosticError, match=complaint):
        installed(site)
    assert stored_programs(site) == []


def test_an_expired_or_renewed_key_counts_and_a_revoked_one_does_not(site):
    def counts(signature, key):
        return is_signed(b"sums", signature, ["nonsense=", key], site.environment)

    with Signer("ed25519", time="20200101T000000") as author:
        early = author.sign(b"sums")
        renewed = author.extend()
        late = author.sign(b"sums")
        assert counts(early, author.key)
        assert counts(early, renewed)
        assert counts(late, author.key.replace("\n", "\r\n"))
        assert not counts(late, author.revoke())


def test_without_gpgv_nothing_is_installed(registry, site):
    registry.publish(LAB, "1.0.0", package())
    site.environment["PATH"] = str(site.root)
    with pytest.raises(DiagnosticError, match="gpgv is missing"):
        installed(site)


def test_only_opentofus_registry_may_lack_a_key(registry, site, host):
    registry.publish(RANDOM, "1.0.0", package(name="random"))["signing_keys"] = {}
    site.write(requiring("hashicorp/random"))
    site.environment["OPENTOFU_ENFORCE_GPG_VALIDATION"] = "true"
    with pytest.raises(DiagnosticError, match="not signed"):
        installed(site)
    del site.environment["OPENTOFU_ENFORCE_GPG_VALIDATION"]
    assert [w.summary for w in site.open(host).warnings] == ["Provider is not signed"]


@pytest.mark.parametrize(
    ("archive", "complaint"),
    [
        (b"not a zip", "cannot be unpacked"),
        (archive_of({"../outside": ""}), "unsafe name"),
        (archive_of({"README": ""}), "no program named terraform-provider-lab"),
        (archive_of(dict.fromkeys(map(str, range(10_001)), "")), "more than 10,000 files"),
    ],
    ids=["garbage", "escaping", "empty", "crowded"],
)
def test_a_bad_archive_is_refused(registry, site, archive, complaint):
    registry.publish(LAB, "1.0.0", archive)
    with pytest.raises(DiagnosticError, match=complaint):
        installed(site)


def test_the_token_goes_to_the_registry_and_not_to_its_downloads(registry, site):
    registry.publish(LAB, "1.0.0", package())
    site.environment["TF_TOKEN_example_com"] = "t0ken"
    installed(site)
    sent = {(path.split("/")[1], token) for path, token in registry.requests}
    assert sent == {("v1", "Bearer t0ken"), ("files", None)}


def test_stacks_that_install_at_once_download_once(registry, site):
    registry.publish(LAB, "1.0.0", package())
    stacks = [Site(site.root / str(number), requiring(LAB)) for number in range(4)]
    for stack in stacks:
        stack.settings(registry.as_registry())
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda stack: stack.open(ProviderHost(site.root / "cache")), stacks))
    assert len(registry.downloads()) == len(stored_programs(site)) == 1


def test_a_damaged_store_is_mended(registry, site):
    registry.publish(LAB, "1.0.0", package("good"))
    installed(site)
    stored_programs(site)[0].write_text("damaged")
    installed(site)
    assert [program.read_text() for program in stored_programs(site)] == ["good"]


def test_a_network_mirror(registry, site):
    download = registry.publish(LAB, "1.0.0", package())
    site.settings(registry.as_mirror())
    good = registry.documents[download["download_url"]]
    alter_archive(registry, download)
    with pytest.raises(DiagnosticError, match="checksum mismatch"):
        installed(site)
    registry.documents[download["download_url"]] = good
    assert installed(site) == "1.0.0"


def test_filesystem_mirrors_packed_and_implied(registry, site):
    folder = site.directory.joinpath("terraform.d/plugins", *LAB)
    folder.mkdir(parents=True)
    archive = folder / f"terraform-provider-lab_1.5.0_{PLATFORM}.zip"
    archive.write_bytes(package("first"))
    (folder / "terraform-provider-lab_9.0.0_plan9_386.zip").touch()
    assert (installed(site), registry.requests) == ("1.5.0", [])
    archive.write_bytes(package("rebuilt"))
    installed(site)
    assert "rebuilt" in [program.read_text() for program in stored_programs(site)]


def test_a_locked_package_is_hashed_again_only_when_it_changes(site, monkeypatch):
    install_script(site.root / "mirror", LAB, "1.0.0", "true")
    site.mirrors(site.root / "mirror")
    site.write(requiring(LAB))
    installed(site, write_lock_file=True)
    with monkeypatch.context() as patch:
        patch.delattr(packages, "_sha256")
        assert installed(site) == "1.0.0"
    install_script(site.root / "mirror", LAB, "1.0.0", "false")
    with pytest.raises(DiagnosticError, match=r"(?s)does not match.*lock\.hcl line 4"):
        installed(site)


def test_what_opentofu_installed_is_used_if_the_lock_file_vouches_for_it(registry, site):
    registry.publish(LAB, "1.0.0", package())
    site.tofu("init")
    registry.requests.clear()
    assert (installed(site), registry.requests) == ("1.0.0", [])


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (requiring("example.com/tests/lob"), "Provider not found"),
        (requiring(LAB, "> 1"), "The newest is 1.0.0"),
    ],
)
def test_what_cannot_be_found_is_named_with_its_line(registry, site, text, complaint):
    registry.publish(LAB, "1.0.0", package())
    site.write(text)
    with pytest.raises(DiagnosticError, match=complaint) as caught:
        installed(site)
    assert str(caught.value.diagnostics[0].range) == "main.tf:3"


@pytest.mark.parametrize(
    "text",
    [
        "<<<<<<< HEAD\n",
        'provider "lab" {\n version = "1.0.0"\n}\n',
        f'provider "{LAB}" {{\n version = "../x"\n}}\n',
        f'provider "{LAB}" {{\n version = "1.0.0"\n hashes = "h1:x"\n}}\n',
        f'provider "{LAB}" {{\n version = "1.0.0"\n}}\n' * 2,
    ],
)
def test_a_broken_lock_file_is_refused(registry, site, text):
    lock_file(site).write_text(text)
    with pytest.raises(DiagnosticError, match=r"\.terraform\.lock\.hcl line"):
        installed(site)
