"""After any series of commits, and whatever other stacks write, a stack finds what a clone has."""

import random
import shutil

import pytest

from reconciler.sources.checkout.checkout import check_out
from tests.rigs.git import Link, Repository, write_files
from tests.rigs.git_http import lfs_pointer
from tests.rigs.programs import require
from tests.rigs.trees import PADDING, listing

FOLDERS = ["a", "b c", "é"]
NAMES = [*FOLDERS, "x.txt", "y.bat", "z.bin", "w.ps1"]
RULES = [
    "* text=auto",
    "* text=auto eol=crlf",
    "*.txt eol=crlf",
    "*.bat text eol=crlf",
    "a/** -text",
    "*.txt ident",
    "/x.txt -ident eol=lf",
    "*.ps1 working-tree-encoding=UTF-16LE-BOM eol=crlf",
    "[attr]windows text eol=crlf\n*.bat windows",
    "*.bin filter=lfs -text",
    "*.bat filter=unknown",
]


class RandomRepository(Repository):
    """Files go in byte for byte, and meet their attributes only on checkout."""

    def __init__(self, path, chance):
        super().__init__(path)
        self.chance = chance
        as_they_are = "* -text -ident -filter !eol !working-tree-encoding\n"
        write_files(self.path, {".git/info/attributes": as_they_are})

    def content(self, name):
        chance, text = self.chance, f"$Id$ {self.chance.random()}\nñ\n"
        if name.endswith(".bin"):
            large = {}
            pointer = lfs_pointer(text.encode(), large)
            for oid, data in large.items():
                write_files(self.path / ".git/lfs/objects", {f"{oid[:2]}/{oid[2:4]}/{oid}": data})
            return pointer
        link = Link(chance.choice(["nowhere", "..", "a"]))
        return chance.choice([None, link, text, text, f"#!{text}", "one\r\ntwo\n", "\0\n"])

    def change(self):
        chance = self.chance
        for _ in range(5):
            name = chance.choice([*NAMES, ".gitattributes", ".gitattributes"])
            path = "/".join([*chance.choices(FOLDERS, k=chance.randint(0, 2)), name])
            for parent in reversed((self.path / path).parents):
                if parent.is_relative_to(self.path) and (parent.is_symlink() or parent.is_file()):
                    parent.unlink()
            rules = "\n".join(chance.sample(RULES, 3)) + "\n"
            write_files(self.path, {path: rules if name[0] == "." else self.content(name)})
        return self.commit()


def clone_of(repository, target):
    shutil.rmtree(target, ignore_errors=True)
    lfs = ["-c", "filter.lfs.process=git-lfs filter-process", "-c", "filter.lfs.required=true"]
    repository.git(*lfs, "clone", "--quiet", "--recurse-submodules", repository.url, str(target))
    return listing(target)


@pytest.mark.parametrize("seed", range(3))
def test_a_stacks_tree_is_what_a_recursive_clone_has(git_source, tmp_path, seed):
    require("git-lfs")
    chance = random.Random(seed)
    main, library = (RandomRepository(tmp_path / name, chance) for name in ("main", "library"))
    library.change()
    main.git("submodule", "add", "../library", "vendor/lib")
    stacks = {f"stacks/{name}/main.tf": "" for name in ("one", "two", "writer")}
    main.commit({**stacks, ".gitattributes": "*.bin filter=lfs\n"})
    source = git_source(url=main.url)
    for step in range(8):
        if step in (1, 6):  # The source outgrows a copy for each stack, and shrinks again.
            write_files(main.path, PADDING if step == 1 else {"padding": None})
        if chance.random() < 0.3:
            library.change()
            main.git("submodule", "update", "--remote", "--force")
        main.change()
        revision, expected = source.fetch(), clone_of(main, tmp_path / "clone")
        with check_out(revision, "writer", "stacks/writer") as tree:
            files = [path for path, (_, content) in expected.items() if isinstance(content, bytes)]
            for path in (tree.root / name for name in chance.sample(sorted(files), 3)):
                path.write_text("edited in place")
                path.with_name(f"generated-{step}").write_text("")
        for name in chance.sample(["one", "two"], chance.randint(1, 2)):
            with check_out(revision, name, f"stacks/{name}") as tree:
                assert listing(tree.root) == expected
