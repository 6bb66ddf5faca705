"""What operators are told, and the little of the past that is kept for it."""
