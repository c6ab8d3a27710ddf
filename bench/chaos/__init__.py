"""A fault campaign on the real stack: load, faults, healing, and the checker's verdict."""
