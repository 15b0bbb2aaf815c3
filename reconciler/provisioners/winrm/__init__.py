"""WinRM, on pywinrm."""
