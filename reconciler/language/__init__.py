"""The Terraform language: syntax, values and types, evaluation, functions, diagnostics."""
