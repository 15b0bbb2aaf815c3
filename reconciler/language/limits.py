"""Limits on input, all well above real use. The reference page is generated from this file."""

MIB = 1024 * 1024

PROVISIONER_LINE_BYTES = 64 * 1024
"""One line of a provisioner's output. The rest of the line is not shown."""

PROVISIONER_OUTPUT_BYTES = 16 * MIB
"""The output shown for one provisioner. Past it the command runs on, and only its end is shown."""

PROVISIONER_OUTPUT_LINES = 100_000
"""The lines shown for one provisioner. Past them the command runs on, and only its end is shown."""
