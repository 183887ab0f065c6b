def print_report(comparison): pass
