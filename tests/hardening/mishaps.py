"""Marked secrets, and configurations in which something goes wrong right beside one."""

import base64
import re

MARK = "Zq7xJ4vKw9Zq7xJ4vKw9"
SECRET = f'{MARK} "quoted" <&> \\ é {"long-" * 30}{MARK}'
KEY = f"-----BEGIN KEY-----\n{MARK}+first\n{MARK}+second\n-----END KEY-----"
_IN_BASE64 = [base64.b64encode(MARK[at:].encode()[:12]).decode() for at in range(3)]
_ANY_FORM = re.compile("|".join(map(re.escape, [MARK[:6], *_IN_BASE64])), re.IGNORECASE)

HEADER = """
variable "secret" { sensitive = true }
variable "key" { sensitive = true }
resource "terraform_data" "through" { input = { secret = var.secret, key = var.key } }
locals {
  bare     = nonsensitive(var.secret)
  bare_key = terraform_data.through.output.key
  late     = terraform_data.through.output.secret
}
"""


def leaks(text):
    """The surroundings of each place where a secret shows."""
    return [text[max(0, m.start() - 120) : m.end() + 20] for m in _ANY_FORM.finditer(text)][:1]


def running(arguments, kind="local-exec", more=""):
    return f'resource "terraform_data" "x" {{\n{more}\nprovisioner "{kind}" {{\n{arguments}\n}}\n}}'


def printing(expression, command='printf %s \\"$V\\"'):
    return running(f'command = "{command}; false"\nenvironment = {{ V = {expression} }}')


def connecting(arguments):
    connection = f'connection {{\nhost = "127.0.0.1"\ntimeout = "1ms"\n{arguments}\n}}'
    return running('inline = ["true"]', "remote-exec", connection)


def of_type(kind):
    return f'variable "typed" {{\n type = {kind}\n sensitive = true\n}}'


def holding(expression):
    return f'resource "terraform_data" "x" {{ input = {expression} }}'


def checking(kind):
    condition = f'{kind} {{\ncondition = local.late == ""\nerror_message = "${{local.late}}!"\n}}'
    if kind == "assert":
        return f'check "x" {{\n{condition}\n}}'
    return f'resource "terraform_data" "x" {{\nlifecycle {{\n{condition}\n}}\n}}'


_FAILING = {
    "tonumber": "tonumber(V)",
    "sum": "V + 1",
    "index": "{ a = 1 }[V]",
    "lookup": "lookup({ a = 1 }, V)",
    "file": "file(V)",
    "templatefile": "templatefile(V, {})",
    "json": "jsondecode(V)",
    "yaml": 'yamldecode("a: [${V}: {")',
    "csv": 'csvdecode("${V},${V}\\n1")',
    "base64": "base64decode(V)",
    "regex": 'regex("(${V}", "")',
    "cidr": "cidrhost(V, 1)",
    "time": 'timeadd(V, "1h")',
    "format": 'format("%d", V)',
    "parseint": "parseint(V, 10)",
    "twice": "{ for v in [V, V] : v => 1 }",
    "template": "templatestring(local.bare, {})[V]",
    "rsa": "rsadecrypt(V, V)",
}
_MARKED_ONLY = {
    "upper": "tonumber(upper(var.secret))",
    "part": "{ a = 1 }[substr(var.secret, 0, 9)]",
    "part-file": "file(substr(var.secret, 0, 9))",
}
FAIL = {
    **{f"marked-{n}": holding(e.replace("V", "var.secret")) for n, e in _FAILING.items()},
    **{f"late-{n}": holding(e.replace("V", "local.late")) for n, e in _FAILING.items()},
    **{name: holding(expression) for name, expression in _MARKED_ONLY.items()},
    "number": of_type("number"),
    "list": of_type("list(string)"),
    "count": 'resource "terraform_data" "x" { count = local.bare }',
    "for-each": 'resource "terraform_data" "x" { for_each = toset([var.secret]) }',
    "validation": 'variable "v" {\ndefault = 1\nvalidation {\ncondition = var.v == 2\n'
    'error_message = "${local.bare}!"\n}\n}',
    "precondition": checking("precondition"),
    "postcondition": checking("postcondition"),
    "command": running('command = "echo ${var.secret}; false"'),
    "late-command": running("command = \"echo '${local.late}'; false\""),
    "interpreter": running('command = "x"\ninterpreter = [local.late]'),
    "working-dir": running('command = "x"\nworking_dir = local.late'),
    "print": printing("local.late"),
    "print-lines": printing("local.bare_key"),
    "print-json": printing("jsonencode(terraform_data.through.output)"),
    "print-base64": printing('base64encode("user:${local.late}")'),
    "print-url": printing("urlencode(local.late)"),
    "print-wrapped": printing("local.late", 'printf %s \\"$V\\" | base64'),
    "print-environment": printing('""', "env"),
    "instance-key": running('command = "false"', more="for_each = toset([local.bare])"),
    "provider-error": 'resource "local_file" "x" {\nfilename = "/dev/null/${local.late}"\n'
    'content = ""\n}',
    "provider-check": 'resource "local_file" "x" {\nfilename = "x"\ncontent = ""\n'
    "file_permission = local.late\n}",
    "read": 'data "local_file" "x" { filename = var.secret }',
    "import": 'import {\nto = null_resource.x\nid = local.bare\n}\nresource "null_resource" "x" {}',
    "login": connecting(f'port = 1\nuser = local.late\npassword = "{MARK}"'),
    "bad-key": connecting(f'port = 1\nprivate_key = "{MARK}"'),
    "bad-port": connecting("port = var.secret"),
    "misspelt": connecting(f'port = 1\npasswords = "{MARK}"'),
    "unclosed": connecting(f'port = 1\npassword = "{MARK}'),
    "stray-word": connecting(f'port = 1\npassword = "a"{MARK}"'),
    "default": f'variable "v" {{ default = "{MARK}", sensitive = true }}',
    "setting": f'provider "null" {{ token = "{MARK}" }}\nresource "null_resource" "x" {{}}',
    "backend": 'terraform {\nbackend "pg" {\n'
    f'conn_str = "postgres://me:{MARK}@127.0.0.1:1/db"\n}}\n}}',
    "backend-words": f'terraform {{\nbackend "pg" {{\nconn_str = "password=a {MARK}"\n}}\n}}',
    "backend-setting": f'terraform {{\nbackend "s3" {{ secret_key = ["{MARK}"] }}\n}}',
    "module-login": f'module "m" {{ source = "http://me:{MARK}@127.0.0.1:1/m.zip" }}',
    "module-query": f'module "m" {{ source = "http://127.0.0.1:1/m.zip?signature={MARK}" }}',
    "module-git": f'module "m" {{ source = "git::http://{MARK}@127.0.0.1:1/m.git" }}',
    "module-variable": 'module "m" { source = "./${var.secret}" }',
}
SUCCEED = {
    "assertion": checking("assert"),
    "outputs": 'output "a" { value = local.late }\noutput "b" { value = { (local.late) = 1 } }\n'
    'output "c" { value = jsonencode([local.bare_key]) }',
    "keys": 'resource "terraform_data" "x" { for_each = toset([local.bare]) }',
    "copies": holding("[local.bare, base64encode(local.bare), yamlencode(local.bare_key)]"),
}
BESIDE = {
    "tfvars-unclosed": {"terraform.tfvars": f'other = "{MARK}\n'},
    "tfvars-bare": {"terraform.tfvars": f"other = {MARK}\n"},
    "tfvars-no-equals": {"terraform.tfvars": f'other "{MARK}"\n'},
    "tfvars-escape": {"terraform.tfvars": f'other = "\\q{MARK}"\n'},
    "tfvars-json": {"terraform.tfvars.json": f'{{"other": {MARK}}}'},
    "state-cut": {"terraform.tfstate": f'{{"version": 4, "outputs": {{"a": {{"value": "{MARK}'},
    "state-type": {"terraform.tfstate": f'{{"version": 4, "serial": "{MARK}"}}'},
}
FOLDERS = {name: {"main.tf": f"{HEADER}{text}\n"} for name, text in (FAIL | SUCCEED).items()}
FOLDERS |= {name: {"main.tf": HEADER, **files} for name, files in BESIDE.items()}
