"""Plan in, verdict out."""
