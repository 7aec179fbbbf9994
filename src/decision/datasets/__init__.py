"""Reading and writing cases."""
