"""What a model is asked, how it is reached, and how its reply is read."""
