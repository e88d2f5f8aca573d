"""What the user asks to change. The edited model is the reference for all that follows."""
