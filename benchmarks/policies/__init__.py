"""Model-written policies from many trades: true promises, each with a subtly false twin."""
