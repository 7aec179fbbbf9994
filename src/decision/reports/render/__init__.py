"""Turning a report's document into terminal text, Markdown or HTML."""
