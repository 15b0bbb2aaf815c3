"""Looks at other processes."""

import psutil


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def children(pid, naming="", recursive=False):
    """The ids of its children whose command lines hold that text."""
    try:
        found = psutil.Process(pid).children(recursive)
    except psutil.NoSuchProcess:
        return []
    lines = {child.pid: _command_line(child) for child in found}
    return [child for child, line in lines.items() if naming in line]


def _command_line(process):
    try:
        return " ".join(process.cmdline())
    except psutil.NoSuchProcess:
        return ""
