"""What one bad mail, tenant or worker does to another tenant's mail."""
