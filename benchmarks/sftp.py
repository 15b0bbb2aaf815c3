"""Compares our SFTP client with paramiko's pipelined one, over a link with added latency.

Run `python -m benchmarks.sftp` in the checkout, with `sshd` installed. Both clients upload to
OpenSSH through a relay on loopback that delays each direction by half of the round trip. Only the
upload is timed, and what arrived is checked.
"""

import argparse
import random
import shutil
import socket
import statistics
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

import paramiko

from reconciler.provisioners.deadline import Deadline
from reconciler.provisioners.ssh.sftp import Sftp
from reconciler.provisioners.uploads import Tree, TreeEntry, Upload
from tests.rigs.ssh import Sshd
from tests.rigs.ssh_trees import contents

WORKLOADS = {
    "One script of 1 kB": (1, 1000),
    "200 files of 2 kB": (200, 2000),
    "One file of 50 MB": (1, 50_000_000),
}


def forward(source, target, delay):
    """Copies bytes with a delay, without limiting how many are on their way."""
    queue = SimpleQueue()

    def receive():
        with suppress(OSError):
            while data := source.recv(1 << 20):
                queue.put((time.monotonic() + delay, data))
        queue.put(None)

    def send():
        with suppress(OSError):
            for due, data in iter(queue.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    for work in (receive, send):
        Thread(target=work, daemon=True).start()


@contextmanager
def delayed_login(server, round_trip):
    client, near = socket.socketpair()
    with near, socket.create_connection(("127.0.0.1", server.port)) as far:
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        forward(near, far, round_trip / 2)
        forward(far, near, round_trip / 2)
        with closing(paramiko.Transport(client)) as transport:
            transport.connect(username=server.user, pkey=paramiko.PKey.from_path(server.key))
            yield transport


def ours(transport):
    client = Sftp(transport.open_session())

    def upload(files, folder):
        entries = [TreeEntry((name,), Upload.of(name, data)) for name, data in files.items()]
        client.put_tree(Tree("", entries), str(folder), Deadline(3600, Event()))

    return upload


def paramikos(transport):
    client = transport.open_sftp_client()

    def upload(files, folder):
        # The file provisioner has to know whether the destination is a directory.
        client.stat(str(folder))
        for name, data in files.items():
            with client.open(f"{folder}/{name}", "wb") as file:
                file.set_pipelined()
                view = memoryview(data)
                for start in range(0, len(data), file.MAX_REQUEST_SIZE):
                    file.write(view[start : start + file.MAX_REQUEST_SIZE])

    return upload


def seconds(upload, files, folder):
    folder.mkdir()
    start = time.perf_counter()
    upload(files, folder)
    elapsed = time.perf_counter() - start
    if contents(folder) != files:
        raise SystemExit("The wrong files arrived.")
    shutil.rmtree(folder)
    return elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", type=float, default=30, help="of a round trip, in ms")
    options = parser.parse_args()
    print("| upload | ours, s | paramiko, s | faster by |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as root,
        Sshd(Path(root, "sshd")) as server,
        delayed_login(server, options.latency / 1000) as transport,
    ):
        uploads = ours(transport), paramikos(transport)
        for title, (count, size) in WORKLOADS.items():
            files = {str(number): random.randbytes(size) for number in range(count)}
            rounds = [
                [seconds(upload, files, Path(root, "far")) for upload in uploads]
                for _ in range(options.rounds)
            ]
            own, library = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {title} | {own:.2f} | {library:.2f} | {library / own:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
