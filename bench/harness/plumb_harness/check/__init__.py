"""The bundle's `check-gpu`: all that only a real GPU can show, in one command and one report."""
