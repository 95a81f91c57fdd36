"""Users' tables and labels, turned into rows and class codes."""
