"""`plumb install`. It needs nothing but Python, since it runs before anything is installed."""
