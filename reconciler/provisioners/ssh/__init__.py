"""SSH, on paramiko."""
