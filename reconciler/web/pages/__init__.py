"""The web pages, which are rendered on the server and kept current by one small script."""
