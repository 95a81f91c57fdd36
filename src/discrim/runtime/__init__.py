"""Errors, options and threads; the array libraries; and every choice of a kernel."""
