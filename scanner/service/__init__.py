"""What keeps a scanner resident."""
