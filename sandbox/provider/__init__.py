"""A stand-in for Resend, with its own ledger of what it accepted and faults on demand."""
