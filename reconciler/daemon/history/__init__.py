"""What outlives the process, in one database: runs, and what each stack remembers."""
