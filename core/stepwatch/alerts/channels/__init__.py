"""Each kind of destination formats a message, sends it once, and says how that went. None of them retries."""
