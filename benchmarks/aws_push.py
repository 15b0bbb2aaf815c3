"""Pushes one change to a stack of IAM roles and SSM parameters, on the real AWS plugin.

    python -m benchmarks.aws_push [--objects 300]

moto stands in for AWS, behind a relay that delays and counts each call. Our figure runs from the
webhook until the commit is applied and recorded. OpenTofu's is `init`, `plan` and `apply` of the
same change to the same state, in a folder that it has initialised before. Needs git, `tofu`, and
the AWS provider in the filesystem mirror of TF_CLI_CONFIG_FILE.
"""

import argparse
import http.client
import os
import shutil
import statistics
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.timing import run
from benchmarks.watching import commit, daemon
from benchmarks.workloads import write
from tests.rigs.moto import running_moto

PUSHES = 5
STACK = """
provider "aws" {}

resource "aws_iam_role" "app" {
  count = %(pairs)d
  name  = "app-${count.index}"
  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.amazonaws.com" }
    }]
  })
}

resource "aws_ssm_parameter" "app" {
  count = %(pairs)d
  name  = "/app/${count.index}"
  type  = "String"
  value = "${aws_iam_role.app[count.index].arn} ${count.index == 0 ? %(edition)d : 0}"
}
"""


class Relay(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target, self.delay, self.calls = target, 0.0, []


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.calls.append(self.path)
        time.sleep(self.server.delay)
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as connection:
            connection.request("POST", self.path, body, dict(self.headers))
            response = connection.getresponse()
            content = response.read()
        self.send_response(response.status)
        for name, value in response.getheaders():
            if name.lower().startswith(("content-type", "x-amz")):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def relaying(moto):
    with Relay(moto.port) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()


def files(objects, edition):
    return {"main.tf": STACK % {"pairs": objects // 2, "edition": edition}}


def ours(scratch, moto, relay, objects, delay):
    """Seconds, calls and seconds of CPU for each push. The first apply is not delayed."""
    repository, samples = scratch / "repository", []
    commit(repository, files(objects, 0))
    with daemon(scratch, repository, name="stack", drift={"interval": "1000h"}) as running:
        running.wait_until_synced()
        relay.delay = delay
        for edition in range(1, PUSHES + 1):
            commit(repository, files(objects, edition))
            relay.calls.clear()
            cpu, seconds = running.cpu_seconds(), running.push()
            samples.append((seconds, len(relay.calls), running.cpu_seconds() - cpu))
            require_edition(moto, edition)
    return samples


def theirs(scratch, moto, relay, objects):
    folder = scratch / "tofu"
    write(folder, files(objects, PUSHES + 1))
    (state,) = (scratch / "data").glob("stacks/**/terraform.tfstate")
    shutil.copy(state, folder)
    run("tofu", "init", cwd=folder)
    relay.calls.clear()
    steps = (("init",), ("plan", "-out=plan"), ("apply", "plan"))
    costs = [run("tofu", *step, cwd=folder) for step in steps]
    require_edition(moto, PUSHES + 1)
    return sum(c.seconds for c in costs), len(relay.calls), sum(c.cpu_seconds for c in costs)


def require_edition(moto, edition):
    value = moto.client("ssm").get_parameter(Name="/app/0")["Parameter"]["Value"]
    if not value.endswith(f" {edition}"):
        raise SystemExit(f"Change {edition} was not applied: the parameter is {value!r}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--objects", type=int, default=300)
    parser.add_argument("--delay", type=float, default=0.08, help="seconds added to each call")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, running_moto() as moto, relaying(moto) as relay:
        os.environ.update(
            moto.plugin_environment,
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{relay.server_port}",
            RECONCILER_CACHE_DIR=f"{root}/cache",
        )
        samples = ours(Path(root), moto, relay, options.objects, options.delay)
        tofu_seconds, tofu_calls, tofu_cpu = theirs(Path(root), moto, relay, options.objects)
    for number, (seconds, calls, cpu) in enumerate(samples, 1):
        print(f"push {number}: {seconds:.2f} s, {calls} calls, {cpu:.2f} s of CPU")
    seconds, calls, cpu = map(statistics.median, zip(*samples, strict=True))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print("| objects | push to applied, s | calls | CPU, s |\n|---|---|---|---|")
    print(
        f"| {options.objects:,} | {seconds:.2f}, {tofu_seconds:.1f}: "
        f"**{tofu_seconds / seconds:.0f}x** | {calls}, {tofu_calls:,} | {cpu:.2f}, {tofu_cpu:.1f} |"
    )


if __name__ == "__main__":
    main()
