"""Small networks that really train, and really fail, for `stepwatch demo`."""
