"""Real provider plugins: their protocol, schemas and processes."""
