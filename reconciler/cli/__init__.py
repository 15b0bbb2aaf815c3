"""Commands. Each imports what it needs when it runs, so plan does not pay for the daemon."""

from reconciler.system import garbage


def main() -> None:
    garbage.pause()  # It resumes once the command has been imported.
    from reconciler.cli.app import report_fault, run_command_line

    try:
        code = run_command_line()
    except Exception as fault:
        code = report_fault(fault)
    garbage.keep_existing()  # A collection at exit would only take time.
    raise SystemExit(code)
