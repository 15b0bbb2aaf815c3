"""A repository in memory, and a stand-in for the daemon's cache that answers as `git` would.

The objects have git's own format and ids, so the product's code for commits, trees, trailers and
the age of folders runs unchanged. `test_git.py` compares the answers with those of real git.
"""

import hashlib
import os
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import SequenceMatcher

from reconciler.sources.git import cache
from reconciler.sources.git.cache import DamagedError, GitError

AUTHOR = "Ada <ada@example.com>"


class Link(str):
    """The content of a file that is a symbolic link."""


@dataclass(frozen=True, eq=False)
class Commit:
    id: str
    parents: tuple
    files: dict
    message: str
    authored: int
    committed: int
    ancestors: frozenset
    """The ids of all the commits that it reaches, its own included."""


class Repository:
    def __init__(self):
        self.objects, self.commits = {}, {}
        self.tip = None
        self.is_reachable = True

    def commit(self, files, parents, message, time, authored=None):
        authored = authored or time
        lines = [f"tree {self._tree(files)}", *(f"parent {parent.id}" for parent in parents)]
        lines += [f"author {AUTHOR} {authored} +0000", f"committer {AUTHOR} {time} +0000"]
        name = self._put("commit", "\n".join([*lines, "", message, ""]).encode())
        ancestors = frozenset([name]).union(*(parent.ancestors for parent in parents))
        made = Commit(name, tuple(parents), files, f"{message}\n", authored, time, ancestors)
        return self.commits.setdefault(name, made)

    def _tree(self, files):
        entries, folders = {}, {}
        for path, text in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = text
            else:
                mode = "120000" if isinstance(text, Link) else "100644"
                entries[name] = f"{mode} {name}", self._put("blob", text.encode())
        for name, inside in folders.items():
            entries[f"{name}/"] = f"40000 {name}", self._tree(inside)
        ordered = (entries[key] for key in sorted(entries))
        return self._put("tree", b"".join(f"{e}\0".encode() + bytes.fromhex(n) for e, n in ordered))

    def _put(self, kind, content):
        name = hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content)).hexdigest()
        self.objects[name] = kind, content
        return name


class Cache:
    """Like the real cache, it has only the commits that were fetched into its directory."""

    def __init__(self, home, remote):
        self.directory = home / "cache.git"
        self._remote, self._refs = remote, {}
        self._tips = self.directory / "HEAD"
        tips = self._tips.read_text().split() if self._tips.exists() else ()
        self._fetched = set().union(*(remote.commits[tip].ancestors for tip in tips))

    def create(self, _format=""):
        self.directory.mkdir(parents=True, exist_ok=True)
        self._tips.touch()

    def reading(self):
        return nullcontext()

    def find(self, name, path=""):
        name, _, peeled = name.partition("^")
        name = self._refs.get(name, name)
        if peeled == "{tree}" and name in self._fetched:
            name = self._remote.objects[name][1].split()[1].decode()
        kind, content = self._remote.objects.get(name, ("", b""))
        return (name, content) if kind in ("tree", "blob") or name in self._fetched else None

    def read(self, name, path=""):
        if found := self.find(name):
            return found
        raise DamagedError(f"{name} is missing.")

    def commit(self, name):
        found = self._remote.commits[self.read(name)[0]]
        date = datetime.fromtimestamp(found.committed, UTC)
        return cache.Commit(found.id, AUTHOR, found.message.partition("\n")[0], date)

    def run(self, command, *arguments, access=None):
        options = [word for word in arguments if word.startswith("-")]
        names = [word for word in arguments if not word.startswith("-")]
        return getattr(self, f"_{command.replace('-', '_')}")(options, *names).encode()

    def stop_reader(self):
        pass

    interrupt = stop_reader

    def _commit(self, name):
        if found := self.find(name):
            return self._remote.commits[found[0]]
        raise GitError("git failed", f"fatal: bad revision '{name}'")

    def _fetch(self, _options, _url, refspec):
        if not self._remote.is_reachable:
            raise GitError("git fetch failed", "fatal: unable to access the repository")
        tip = self._remote.tip
        self._refs[refspec.partition(":")[2]] = tip.id
        if tip.id not in self._fetched:
            descriptor = os.open(self._tips, os.O_WRONLY | os.O_APPEND)
            os.write(descriptor, f"{tip.id}\n".encode())
            os.close(descriptor)
            self._fetched |= tip.ancestors
        return ""

    def _cat_file(self, _options, name):
        self._commit(name)
        return ""

    def _merge_base(self, _options, one, other):
        """It is only ever asked whether the first commit is the base."""
        shared = self._commit(one).ancestors & self._commit(other).ancestors
        return max(
            sorted(shared), key=lambda name: len(self._remote.commits[name].ancestors), default=""
        )

    def _log(self, options, revisions, *_narrowing):
        """Paths are passed over. They only narrow a search for authors, and there is but one."""
        left, _, right = revisions.rpartition("...")
        since, _, right = right.rpartition("..")
        tip, others = self._commit(right), self._commit(left).ancestors if left else frozenset()
        wanted = {tip.id} if "-1" in options else tip.ancestors ^ others
        wanted -= self._commit(since).ancestors if since else set()
        settings = dict(option.split("=", 1) for option in options if "=" in option)
        text = ""
        for commit in reversed(self._remote.commits.values()):
            if commit.id in wanted and commit.committed >= int(settings.get("--max-age", 0)):
                fields = {
                    "%m": "<" if commit.id in others else ">",
                    "%H": commit.id,
                    "%P": " ".join(parent.id for parent in commit.parents),
                    "%an <%ae>": AUTHOR,
                    **dict.fromkeys(("%an", "%cn"), "Ada"),
                    **dict.fromkeys(("%ae", "%ce"), "ada@example.com"),
                    "%x00": "\0",
                    "%at": str(commit.authored),
                    "%ct": str(commit.committed),
                    "%s": commit.message.partition("\n")[0],
                    "%n": "\n",
                    "%B": commit.message,
                }
                entry = settings["--format"]
                for placeholder, value in fields.items():
                    entry = entry.replace(placeholder, value)
                assert "%" not in entry, f"The stand-in for git lacks a field of {entry!r}."
                text += entry + "\nsome file" * ("--name-only" in options)
                text += "\0" if "-z" in options else "\n"
        return text

    def _ls_tree(self, _options, name):
        return "".join(f"100644 blob -\t{path}\0" for path in self._commit(name).files)

    def _diff_tree(self, _options, old, new, *_patterns):
        """Only the targets of renames are ever asked for."""
        before, after = self._commit(old).files, self._commit(new).files
        gone = [text for path, text in before.items() if path not in after and path.endswith(".tf")]
        return "".join(
            f"{path}\0"
            for path, text in after.items()
            if path not in before and any(_is_similar(text, other) for other in gone)
        )


def _is_similar(one, other):
    return SequenceMatcher(None, one.splitlines(), other.splitlines()).ratio() >= 0.5
