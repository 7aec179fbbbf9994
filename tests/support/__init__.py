"""What tests share: tiny models, a scorer with known answers, and the outside data."""
