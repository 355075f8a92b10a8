"""Finds runs, reads their files and feeds the pipeline. Internal."""
