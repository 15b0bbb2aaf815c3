"""Real git repositories, untouched by the machine's own git settings."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test Author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "Test Author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


class Link(str):
    """As a file's content: a symbolic link to this target."""


def write_files(root, files):
    """None deletes a file or folder. Content that starts with `#!` is made executable."""
    for name, content in files.items():
        path = Path(root, name)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif os.path.lexists(path):
            path.unlink()
        if content is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        else:
            data = content if isinstance(content, bytes) else content.encode()
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)


class Repository:
    def __init__(self, path, *init_options):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.environment = {**os.environ, **ISOLATED}
        self.git("init", "--quiet", "--initial-branch=main", *init_options)

    @property
    def url(self):
        return self.path.as_uri()

    def git(self, *arguments, feed=None):
        done = subprocess.run(
            ["git", "-c", "protocol.file.allow=always", *arguments],
            cwd=self.path,
            env=self.environment,
            input=feed,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    @contextmanager
    def dated(self, date):
        """Commits in this block were made at that time."""
        usual = self.environment
        self.environment = usual | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        yield
        self.environment = usual

    def commit(self, files=None, message="Change", options=()):
        write_files(self.path, files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message, *options)
        return self.git("rev-parse", "HEAD")
