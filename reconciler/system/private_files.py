"""The names of the files in a stack's private directory, and which of them replicas share."""

BACKEND_CONFIG = "backend-config.json"
MODULE_PINS = "module-pins.json"
PROVIDER_VERSIONS = "provider-versions.json"
STATE_FOLDER = "state"
LAST_BACKEND = f"{STATE_FOLDER}/backend.json"
RECORDS_SUFFIX, RECORDS_MARKER_SUFFIX = ".records", ".records-in-backend"
WORKSPACES_FOLDER = "workspaces"
LAST_CONFIGURATION, LAST_ENCRYPTION = "last-configuration", "last-encryption"
AWS_STOPS_FOLDER = "aws-stops"

REPLICATED = (
    BACKEND_CONFIG,
    MODULE_PINS,
    PROVIDER_VERSIONS,
    LAST_BACKEND,
    f"{AWS_STOPS_FOLDER}/*",
    f"{STATE_FOLDER}/*{RECORDS_SUFFIX}",
    f"{STATE_FOLDER}/*{RECORDS_MARKER_SUFFIX}",
    f"{WORKSPACES_FOLDER}/*/{LAST_CONFIGURATION}",
    f"{WORKSPACES_FOLDER}/*/{LAST_ENCRYPTION}",
)
"""Globs of the files that follow a stack to its next owner. All others stay on their machine."""
