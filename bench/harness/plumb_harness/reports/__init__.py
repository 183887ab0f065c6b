"""Shows results: in the terminal, as tables and as a page. Also `plumb report`."""
