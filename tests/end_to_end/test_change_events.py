"""Change events from a queue, on the example stack, the AWS plugin and moto."""

import json
from pathlib import Path

from tests.rigs.cloudtrail import ANA, call
from tests.rigs.plugins import real_plugin

EXAMPLE = Path(__file__).parents[2] / "config/aws-events/main.tf"
APP = """

resource "aws_ssm_parameter" "app" {
  for_each = toset(["named", "other"])
  name     = "/app/${each.key}"
  type     = "String"
  value    = "wanted"
}
resource "aws_iam_role" "app" {
  name               = "app"
  assume_role_policy = jsonencode({ Version = "2012-10-17", Statement = [] })
}
resource "aws_iam_role_policy" "app" {
  name   = "logs"
  role   = aws_iam_role.app.name
  policy = jsonencode({
    Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "logs:*", Resource = "*" }]
  })
}
"""
IMPORT = """
import {
  to = aws_sqs_queue.events
  id = "https://sqs.us-east-1.amazonaws.com/123456789012/reconciler-events-us-east-1"
}
"""
OVERRIDE = """
resource "aws_sqs_queue" "events" {
  lifecycle { ignore_changes = all }
}
"""
WIDER = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
}


def test_a_call_in_cloudtrail_has_its_objects_checked(daemon, repository, aws):
    real_plugin("aws")
    daemon.env |= aws.plugin_environment
    url = f"{aws.endpoint}/123456789012/reconciler-events-us-east-1"
    stack = {"name": "app", "source": "infra", "drift": {"heal": False}}
    settings = {"sources": {"infra": {"git": repository.url}}, "stacks": [stack]}
    daemon.configure(**settings, event_queues={"prod": {"url": url}})
    repository.commit({"main.tf": ""})
    daemon.start(drift="1000h").wait(lambda: daemon.metric("event_queue_up") == 0)
    sqs, bus = aws.client("sqs"), aws.client("events")
    # The stack imports the queue, since the plugin waits long after it creates or changes one.
    sqs.create_queue(QueueName="reconciler-events-us-east-1")
    files = {
        "main.tf": APP + IMPORT,
        "events.tf": EXAMPLE.read_text(),
        "override.tf": OVERRIDE,
    }
    daemon.reaches("app", "synced", repository.commit(files))
    daemon.wait(lambda: daemon.metric("event_queue_up") == 1)
    assert len(daemon.events("cannot read the queue of events")) == 1
    checked = daemon.api("stacks/app")["summary"]["last_drift_check"]

    for name in ("named", "other"):
        aws.client("ssm").put_parameter(Name=f"/app/{name}", Value="found", Overwrite=True)
    aws.client("iam").put_role_policy(
        RoleName="app", PolicyName="logs", PolicyDocument=json.dumps(WIDER)
    )
    sqs.send_message(QueueUrl=url, MessageBody="not an event")
    for event in (
        call("PutParameter", {"name": "/app/other"}, errorCode="AccessDenied"),
        call("PutParameter", {"name": "/unknown"}),
        *[call("PutParameter", {"name": "/app/named"})] * 2,
        call("PutRolePolicy", {"roleName": "app", "policyName": "logs"}),
    ):
        entry = {"DetailType": event["detail-type"], "Detail": json.dumps(event["detail"])}
        bus.put_events(Entries=[{"Source": "example", **entry}])

    daemon.wait(lambda: daemon.metric("drifted_resources") == 2)
    detail = daemon.api("stacks/app")
    assert {d["address"]: (d["event"]["who"], d["event"]["action"]) for d in detail["drift"]} == {
        "aws_iam_role_policy.app": (ANA, "PutRolePolicy"),
        'aws_ssm_parameter.app["named"]': (ANA, "PutParameter"),
    }
    assert detail["summary"]["last_drift_check"] == checked
    assert daemon.metric("change_events_total", result="ignored") == 0, "the rule filters it out"
    assert daemon.metric("change_events_total", result="invalid") >= 1

    def left():
        counts = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]
        return sum(int(counts[f"ApproximateNumberOfMessages{n}"]) for n in ("", "NotVisible"))

    daemon.wait(lambda: left() == 1)
    daemon.configure(**settings)
    daemon.wait(lambda: daemon.metric("event_queue_up") is None)
    daemon.stop()
