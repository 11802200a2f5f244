"""Hairpin's P4-16 compiler. driver.py runs its phases: one module or package each."""
