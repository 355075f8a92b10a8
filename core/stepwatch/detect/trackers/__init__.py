"""Compiled recurrences that follow one tag each, point by point, in a record of fixed size."""
