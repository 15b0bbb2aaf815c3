"""Commands. Each imports what it needs when it runs, so plan does not pay for the daemon."""


def main() -> None:
    """Collections while importing and at exit free nothing, and cost a fifth of a small plan."""
    import gc

    gc.disable()  # Until the command has been imported.
    from reconciler.cli.app import report_fault, run_command_line

    try:
        code = run_command_line()
    except Exception as fault:
        code = report_fault(fault)
    gc.freeze()
    raise SystemExit(code)
