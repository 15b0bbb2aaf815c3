"""From syntax trees to values: each expression compiles once, to closures."""
