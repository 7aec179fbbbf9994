"""What each report says. ``render`` gives it a form."""
