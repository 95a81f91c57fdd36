"""What each of the user's columns adds to a decision, as numbers and in words."""
