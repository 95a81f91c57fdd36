"""The whole study: tables as data, and their views as text, HTML and plots."""
