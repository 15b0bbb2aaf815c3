"""Sends notifications to people, and commit statuses to forges."""
