"""What the model is shown: a run's journal as messages."""
