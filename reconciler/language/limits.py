"""Limits on input, all well above real use. The reference page is generated from this file."""

MIB = 1024 * 1024
