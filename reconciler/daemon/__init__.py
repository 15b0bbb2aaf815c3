"""Settings, scheduling, the loop of one stack, history, metrics and notifications."""
