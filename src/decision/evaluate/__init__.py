"""Making a run from a data set and a model, and summarising it."""
