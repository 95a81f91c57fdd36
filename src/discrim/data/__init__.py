"""Users' tables and labels, turned into what the core reads."""
