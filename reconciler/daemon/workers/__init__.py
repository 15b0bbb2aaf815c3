"""The processes in which stacks are planned and applied."""
