REPORT_FILES = ("report.html", "results.csv", "results.md")
def write_reports(comparison, folder): pass
