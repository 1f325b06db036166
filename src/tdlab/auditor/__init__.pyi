from .audit_report import AuditReport as AuditReport
from .audit_report import Finding as Finding
from .entry_points import assert_rule as assert_rule
from .entry_points import audit as audit
from .folder import audit_folder as audit_folder
