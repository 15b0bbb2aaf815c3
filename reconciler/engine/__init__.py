"""Graph, plan and apply. Emits typed events; logs, metrics and history subscribe."""
