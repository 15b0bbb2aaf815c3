"""The metrics endpoint, the API, webhooks and pages."""
