"""Files to typed modules, variables and resources; module sources."""
