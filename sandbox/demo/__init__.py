"""`sendonce demo`: a small shop's orders, taken through the real pipeline."""
