import subprocess
import sys

import pytest

from reconciler.language.values import NULL, UNKNOWN, Object, Sensitive, Tuple
from reconciler.provisioners.catalog import provisioner
from reconciler.provisioners.connection import read_connection, validate_connection


def read(**arguments):
    return read_connection(Object(host="h", **arguments))


@pytest.mark.parametrize(
    ("arguments", "user", "port", "script_path"),
    [
        ({}, "root", 22, "/tmp/terraform_%RAND%.sh"),
        ({"target_platform": "windows"}, "root", 22, "C:/windows/temp/terraform_%RAND%.cmd"),
        ({"type": "winrm"}, "Administrator", 5985, "C:/Temp/terraform_%RAND%.cmd"),
        ({"type": "winrm", "https": True}, "Administrator", 5986, "C:/Temp/terraform_%RAND%.cmd"),
    ],
)
def test_defaults(arguments, user, port, script_path):
    connection, usage = read(**arguments)
    assert (connection.target.user, connection.target.port) == (user, port)
    assert (usage.timeout, usage.script_path) == (300, script_path)


def test_a_bastion_inherits_the_login_but_not_the_host_key():
    login = {"user": "u", "port": 2, "password": "p", "private_key": "k", "certificate": "c"}
    bastion = read(bastion_host="b", host_key="target's", **login)[0].bastion
    assert {name: getattr(bastion, name) for name in login} == login
    assert bastion.host_key == ""
    assert read(bastion_host="b", bastion_private_key="own", **login)[0].bastion.certificate == ""


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h2m3s", 3723), ("1.5m", 90), ("250ms", 0.25), ("0", 0)]
)
def test_durations(text, seconds):
    assert read(timeout=text)[1].timeout == seconds


@pytest.mark.parametrize("host", ["db-1.example.com", "10.0.0.1", "::1", "[fe80::1%eth0]", "a_b"])
def test_good_hosts(host):
    assert not validate_connection(Object(host=host))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("type", "shh"),
        ("target_platform", "linux"),
        ("proxy_scheme", "ftp"),
        ("port", 70000),
        ("bastion_port", -1),
        ("timeout", "300"),
        ("timeout", Sensitive("soon")),
        ("host", "h:22"),
        ("host", "h\r\nX: y"),
        ("host", "user@h/path"),
        ("host", "h\n"),
    ],
)
def test_bad_arguments_are_placed(name, value):
    assert [fault.path for fault in validate_connection(Object({name: value}))] == [(name,)]


def test_winrm_refuses_what_it_cannot_honour():
    faults = validate_connection(Object(type="winrm", bastion_host="b", private_key="k"))
    assert [fault.path for fault in faults] == [("bastion_host",)]


def test_unknown_arguments_pass():
    assert not validate_connection(Object(type=UNKNOWN, port=UNKNOWN, host=NULL))


def test_a_connection_does_not_print_its_secrets():
    assert "hush" not in repr(read(password="hush", proxy_host="p", proxy_user_password="hush"))


@pytest.mark.parametrize(
    ("name", "arguments", "valid"),
    [
        ("file", {"content": ""}, True),
        ("file", {"content": UNKNOWN, "source": "a"}, True),
        ("file", {"content": Sensitive("a"), "source": "a"}, False),
        ("file", {"content": NULL}, False),
        ("remote-exec", {"inline": Tuple()}, True),
        ("remote-exec", {"inline": Tuple([NULL])}, False),
        ("remote-exec", {"inline": Tuple(), "script": "a"}, False),
        ("remote-exec", {}, False),
    ],
)
def test_exactly_one_source(name, arguments, valid):
    assert (not provisioner(name).validate(Object(arguments))) is valid


def test_a_connection_and_its_host_are_required(box):
    assert "Missing connection" in box.fails("remote-exec", inline=["true"])
    assert "host is required" in box.fails("file", {"user": "u"}, content="", destination="d")


def test_checking_a_configuration_imports_no_client():
    program = """
import sys
from reconciler.provisioners.catalog import *
list(map(provisioner, PROVISIONER_NAMES))
print(*{"paramiko", "winrm", "cryptography", "requests"} & set(sys.modules), end="")
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b""
