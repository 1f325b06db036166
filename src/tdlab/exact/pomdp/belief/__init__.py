"""The optimum over all policies, by point-based backups on beliefs."""
