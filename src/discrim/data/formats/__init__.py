"""Tables in files: a reader for each format, and what turns their cells into numbers and labels."""
