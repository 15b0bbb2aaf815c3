"""Remote modules: their addresses, fetching them, and installing them."""
