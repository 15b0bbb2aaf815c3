"""The bottom layer: files, processes, HTTP, git, AWS sessions, retries and limits."""
