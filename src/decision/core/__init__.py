"""Requests, questions, answers, prompt formats, the two seams and the Decider. Nothing here loads a model."""
