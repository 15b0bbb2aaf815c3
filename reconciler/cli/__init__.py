"""Commands. Each imports what it needs when it runs, so plan does not pay for the daemon."""


def main() -> None:
    """Collections while importing and at exit free nothing, and cost a fifth of a small plan."""
    import gc

    gc.disable()  # Until the command has been imported.
    from reconciler.cli.app import run_command_line

    code = run_command_line()
    gc.freeze()
    raise SystemExit(code)
