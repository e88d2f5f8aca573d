"""What the user asked to save: bytes of file, and bytes of RAM."""
