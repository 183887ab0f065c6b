def settings(*_): return {}
