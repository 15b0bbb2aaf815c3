"""Brings a source's files into the store: by git, HTTP, S3 or a file, or as a registry directs."""

from __future__ import annotations

import hashlib
import netrc
import re
from collections.abc import Mapping
from functools import cached_property
from html.parser import HTMLParser
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from msgspec import Struct, structs

from reconciler.configuration.cli_config import load_cli_config
from reconciler.configuration.packages.git import GitModule
from reconciler.configuration.packages.sources import (
    PackageSource,
    RegistrySource,
    SourceKind,
    inside,
    parse_package,
)
from reconciler.configuration.packages.store import QUOTA, PackageStore, tree_digest
from reconciler.configuration.versions import Constraints, Version
from reconciler.language.addresses import DEFAULT_REGISTRY, HASHICORP_REGISTRY
from reconciler.language.diagnostics import error
from reconciler.system.archives import FORMATS, ArchiveError, unpack
from reconciler.system.git_access import GitCredentials
from reconciler.system.limits import MAX_MODULE_BYTES
from reconciler.system.urls import public_url

if TYPE_CHECKING:
    from reconciler.configuration.downloads import Downloader, Reply

_GIT = "git-"
_MAX_INDIRECTIONS = 10
_CHECKSUMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}


class FetchedPackage(Struct, frozen=True):
    name: str
    """The package's name in the store."""
    subdirectory: str


class _Release(Struct):
    version: str


class _Releases(Struct):
    versions: list[_Release] | None = None


class _Listing(Struct):
    modules: list[_Releases]


class _Download(Struct):
    location: str = ""


class Fetcher:
    """Serves one load, in which each source is asked once however many calls name it."""

    def __init__(
        self,
        cache_directory: Path,
        environment: Mapping[str, str],
        directory: Path,
        git_credentials: GitCredentials | None,
    ) -> None:
        self._git_credentials = git_credentials
        self._directory = directory
        self.store = PackageStore(cache_directory)
        self._environment = environment
        self._fetched: dict[tuple[PackageSource, str], FetchedPackage] = {}
        self._replies: dict[str, Reply] = {}

    @cached_property
    def _http(self) -> Downloader:
        from reconciler.configuration.downloads import Downloader

        return Downloader(load_cli_config(self._environment), self._environment)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    def newest(self, source: RegistrySource, wanted: Constraints) -> str:
        """Gives the newest matching version, spelled as the registry spells it."""
        listing = self._registry_get(source, "versions").decode(_Listing)
        texts = [each.version for module in listing.modules[:1] for each in module.versions or ()]
        offered = {version: text for text in texts if (version := Version.read(text))}
        chosen = wanted.newest(offered)
        if chosen is None:
            latest = ", ".join(map(str, sorted(offered)[-5:])) or "none"
            detail = f'No release of {source} matches "{wanted}". The latest are: {latest}.'
            raise error("Unresolvable module version constraint", detail)
        return offered[chosen]

    def locate(self, source: RegistrySource, version: str) -> PackageSource:
        reply = self._registry_get(source, f"{quote(version)}/download")
        link = reply.headers.get("x-terraform-get") or reply.decode(_Download).location
        return _follow(reply, link, source.subdirectory)

    def _registry_get(self, source: RegistrySource, path: str) -> Reply:
        # The terms of HashiCorp's registry allow only Terraform to use it.
        host = DEFAULT_REGISTRY if source.host == HASHICORP_REGISTRY else source.host
        url = f"{self._http.service(host, 'modules.v1')}{source.module}/{path}"
        reply = self._replies.get(url) or self._http.find(url, host)
        if reply is None:
            detail = (
                f"The registry has no module {source}, or your token may not read it. Check the "
                "address and your token."
            )
            raise error("Module not found", detail)
        self._replies[url] = reply
        return reply

    def fetch(self, source: PackageSource, pinned: str = "") -> FetchedPackage:
        """`pinned` is the name in the store that an earlier fetch of the same source gave."""
        package = structs.replace(source, subdirectory="")
        if (package, pinned) not in self._fetched:
            try:
                self._fetched[package, pinned] = self._fetch(package, pinned)
            except ArchiveError as refusal:
                raise error("Cannot unpack the module", f"The archive {refusal}.") from None
        name, subdirectory = structs.astuple(self._fetched[package, pinned])
        if pinned and name != pinned:
            raise error(
                "The module changed at its source",
                f"{public_url(str(source))} has changed since the module was installed from it, "
                "and the installed copy is gone. To take the new content, run init --upgrade or "
                "change the source.",
            )
        return FetchedPackage(name, inside(subdirectory, source.subdirectory))

    def _fetch(self, source: PackageSource, pinned: str) -> FetchedPackage:
        for _ in range(_MAX_INDIRECTIONS):
            packed = _archive_format(urlsplit(source.url).path, source.parameters.get("archive"))
            if source.kind is SourceKind.HTTP and packed is None:
                reply = self._http.get(self._url(source, "terraform-get=1"))
                link = reply.headers.get("x-terraform-get") or _meta_link(reply.content)
                source = _follow(reply, link, source.subdirectory)
                continue
            with self.store.scratch() as (scratch, tree):
                if source.kind is SourceKind.GIT:
                    return FetchedPackage(
                        self._git(source, pinned, scratch, tree), source.subdirectory
                    )
                self._download(source, packed, scratch / "archive", tree)
                self.store.keep(tree, name := tree_digest(tree))
                return FetchedPackage(name, source.subdirectory)
        raise error("Cannot fetch the module", "X-Terraform-Get redirects too many times.")

    def _git(self, source: PackageSource, pinned: str, scratch: Path, tree: Path) -> str:
        module = GitModule(source, self._environment, scratch, self._git_credentials)
        commit = pinned.removeprefix(_GIT) if pinned.startswith(_GIT) else module.resolve()
        if not self.store.path(_GIT + commit).is_dir():
            commit = module.check_out(commit, tree)
            self.store.keep(tree, _GIT + commit)
        return _GIT + commit

    def _download(
        self, source: PackageSource, packed: str | None, archive: Path, tree: Path
    ) -> None:
        if source.kind is SourceKind.S3:
            from reconciler.configuration.packages.s3 import S3Module

            module = S3Module(source, self._environment, self._directory)
            if packed is None:
                module.copy_folder(tree)
                return
            module.copy_object(archive)
        elif source.kind is SourceKind.HTTP:
            self._http.download(self._url(source), archive, MAX_MODULE_BYTES)
        else:
            archive = Path(unquote(urlsplit(source.url).path))
        if packed is None:
            raise error("Cannot fetch the module", f"{archive} is not a folder or an archive.")
        if checksum := source.parameters.get("checksum"):
            _verify(archive, checksum)
        unpack(archive, packed, tree, QUOTA)

    def _url(self, source: PackageSource, *added: str) -> str:
        """What to ask the server for. The rest of the query may be signed, so it is not touched."""
        kept = [p for p in source.query.split("&") if p and not re.match("(archive|checksum)=", p)]
        query = "&".join([*kept, *added])
        return _with_netrc(source.url, self._environment) + (query and f"?{query}")


def _archive_format(path: str, parameter: str | None) -> str | None:
    """Takes it from the `archive` parameter of a source, or else from the ending of its path."""
    if parameter is None:
        return next((ending for ending in FORMATS if path.endswith(f".{ending}")), None)
    if parameter not in (*FORMATS, "false"):
        raise error("Unsupported archive format", f'"archive" takes {", ".join(FORMATS)}.')
    return None if parameter == "false" else parameter


def _follow(reply: Reply, link: str, subdirectory: str) -> PackageSource:
    if not link:
        detail = (
            f"{public_url(reply.url)} is not an archive and does not say where the module is. "
            "For a repository put git:: before the URL, and for an archive add ?archive=zip."
        )
        raise error("Cannot fetch the module", detail)
    if link.startswith(("/", "./", "../")):
        # Resolving the link as a whole would squeeze the `//` before a subdirectory.
        path, mark, query = link.partition("?")
        package, slashes, below = path[1:].partition("//")
        link = reply.link(path[0] + package) + slashes + below + mark + query
    source = parse_package(link)
    if source.kind is SourceKind.FILE:
        raise error("Cannot fetch the module", f"{public_url(reply.url)} points at a local file.")
    return structs.replace(source, subdirectory=inside(source.subdirectory, subdirectory))


class _MetaLink(HTMLParser):
    link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "meta" and dict(attrs).get("name") == "terraform-get":
            self.link = self.link or dict(attrs).get("content") or ""


def _meta_link(page: bytes) -> str:
    parser = _MetaLink()
    parser.feed(page.decode(errors="replace"))
    return parser.link


def _verify(archive: Path, checksum: str) -> None:
    named, _, wanted = checksum.lower().rpartition(":")
    algorithm = _CHECKSUMS.get(len(wanted))
    if algorithm is None or named not in ("", algorithm):
        detail = f'"checksum" takes TYPE:HEX, with the type {", ".join(_CHECKSUMS.values())}.'
        raise error("Invalid module source address", detail)
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, algorithm).hexdigest()
    if found != wanted:
        raise error("Module checksum mismatch", f"The archive's {algorithm} is {found}.")


def _with_netrc(url: str, environment: Mapping[str, str]) -> str:
    parts = urlsplit(url)
    home = environment.get("HOME")
    path = environment.get("NETRC") or (home and f"{home}/.netrc")
    if parts.username or not path:
        return url
    try:
        entries = netrc.netrc(path)
    except FileNotFoundError:
        return url
    except (netrc.NetrcParseError, UnicodeError):
        raise error("Invalid netrc file", f"{path} is not in netrc's format.") from None
    entry = entries.hosts.get(parts.netloc) or entries.authenticators(parts.hostname or "")
    if entry is None:
        return url
    login = ":".join(quote(part or "", safe="") for part in (entry[0], entry[2]))
    return parts._replace(netloc=f"{login}@{parts.netloc}").geturl()
