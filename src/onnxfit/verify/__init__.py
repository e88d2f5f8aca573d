"""Runs a result against its original, and says what that proves."""
