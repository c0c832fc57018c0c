"""What is controlled, and the references to follow."""
