"""A program that imports the daemon once, and then forks a `reconciler` process for each request.

Its standard input is a socket. A request is a JSON object with four descriptors: the three standard
streams, and a pipe to which the new process's id and later its exit code are written.
"""

import atexit
import gc
import json
import os
import resource
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

PRELOADED = (
    "alembic.command",
    "reconciler.cli.app",
    "reconciler.cli.daemon.remote",
    "reconciler.cli.daemon.run",
    "reconciler.cli.terraform.planning",
    "reconciler.daemon.database.postgres",
    "reconciler.daemon.logs",
    "reconciler.daemon.service",
    "reconciler.web.server",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
)


def serve(requests):
    gc.disable()
    environment = dict(os.environ)
    for name in PRELOADED:
        import_module(name)
    gc.freeze()
    assert threading.active_count() == 1, "a process with threads cannot be forked safely"
    assert os.environ == environment, "a fork would lose the variables that an import has set"
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 1 << 20, 4)
        if not message:
            os._exit(0)
        if not os.fork():
            watch(json.loads(message), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def watch(request, answers, *streams):
    """Only a parent can learn how a process ended, so each command has a parent that waits."""
    if not (pid := os.fork()):
        os.close(answers)
        become_command(streams, **request)
    for descriptor in (0, *streams):
        os.close(descriptor)
    with suppress(BrokenPipeError):
        os.write(answers, b"%d\n" % pid)
        os.write(answers, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def become_command(streams, command, cwd, env, limits):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    for kind, limit in limits:
        resource.setrlimit(kind, limit)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    try:
        import_module("reconciler.cli").main()
    except SystemExit as end:
        # These are the steps of an ordinary exit, apart from freeing every module.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code or 0)


if __name__ == "__main__":
    serve(socket.socket(fileno=0))
