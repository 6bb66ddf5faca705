"""A pass: `survey` decides, and `apply` writes."""
