"""Tell from its behaviour which rule a piece of code follows, and where it goes wrong."""

from tdlab.auditor.audit_report import AuditReport, Finding
from tdlab.auditor.entry_points import assert_rule, audit, audit_folder

__all__ = ["AuditReport", "Finding", "assert_rule", "audit", "audit_folder"]
