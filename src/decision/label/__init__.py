"""The labelling loop: which rows a person labels, and when a model may be trusted with the rest."""
