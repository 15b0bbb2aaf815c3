"""Refuses what would change OpenTofu's results and is outside the configuration's own files.

Passing over one of these would give another result than the user's tools do, and say nothing.
`docs/compatibility.md` lists them, together with those that are honoured or have no effect.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from reconciler.configuration.problems import Problems
from reconciler.language.diagnostics import error
from reconciler.system.file_names import cli_config_files
from reconciler.system.limits import MAX_TEMPLATE_DEPTH

LEAVE_HOSTED_STATE = (
    "To move the state to another backend, do this in each workspace: run `tofu state pull > "
    "moved.tfstate`; replace the block by another backend's; delete .terraform and run `tofu "
    "init`; run `tofu state push moved.tfstate`. Then lock the old workspace, and copy its "
    "variables to the stack."
)
_VARIABLES = {
    "TF_REATTACH_PROVIDERS": "A provider that is already running cannot be used. Put its build in "
    "a filesystem_mirror.",
    "TF_WARN_OUTPUT_ERRORS": "An error in an output always fails the run.",
    "TF_TEMPLATE_RECURSION_DEPTH": f"The depth of templates is limited to {MAX_TEMPLATE_DEPTH}.",
    "OPENTOFU_ENFORCE_GPG_EXPIRATION": "A provider's signing key counts even after it has expired.",
    "OPENTOFU_STATEFILE_PROVIDER_ADDRESS_TRANSLATION": "The providers of registry.terraform.io are "
    "always taken for those of registry.opentofu.org.",
}
_ONLY_VALUE_WITH_EFFECT = {
    "OPENTOFU_ENFORCE_GPG_EXPIRATION": "true",
    "OPENTOFU_STATEFILE_PROVIDER_ADDRESS_TRANSLATION": "0",
}
_COMMENT = r'("[^"\n]*")|(?:#|//).*|/\*(?s:.*?)\*/'
"""Matches a comment, or a string, in which no comment starts."""
TERRAGRUNT_FILES = (
    "terragrunt.hcl",
    "terragrunt.hcl.json",
    "terragrunt.stack.hcl",
    "terragrunt.values.hcl",
)


def refuse_unsupported_settings(root: Path, environment: Mapping[str, str]) -> None:
    """`root` is the root module. Terragrunt's files in a module that it calls have no effect."""
    problems = Problems()
    for name, reason in _VARIABLES.items():
        if (value := environment.get(name)) and _ONLY_VALUE_WITH_EFFECT.get(name, value) == value:
            summary = f"The environment variable {name} is not supported"
            problems.error(summary, f"{reason} Unset the variable to go on.", None)
    for name in TERRAGRUNT_FILES:
        if os.path.lexists(f"{root}/{name}"):
            detail = (
                f"The folder has a {name}, and would be planned without the inputs, backend and "
                "providers that Terragrunt gives it. Write those in .tf and .tfvars files and "
                "delete that file, or leave the folder to Terragrunt."
            )
            problems.error("Terragrunt is not supported", detail, None)
    with problems:
        _refuse_development_overrides(environment)
    problems.settle()


def _refuse_development_overrides(environment: Mapping[str, str]) -> None:
    """`dev_overrides` would replace even a provider that needs no installing."""
    for path in cli_config_files(environment):
        with suppress(OSError):
            # The block is not parsed, because its quoted names are valid only in HCL 1.
            text = path.read_text(errors="replace")
            if "dev_overrides" in text and "dev_overrides" in re.sub(_COMMENT, r"\1", text):
                detail = f"Remove it from {path}, and put the build in a filesystem_mirror."
                raise error("The setting dev_overrides is not supported", detail)
