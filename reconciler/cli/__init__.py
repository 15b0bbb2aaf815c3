"""Commands. Each imports what it needs when it runs, so plan does not pay for the daemon."""


def main() -> None:
    from reconciler.cli.app import run_command_line

    raise SystemExit(run_command_line())
