"""What both engines ask of files before a finished task is reused."""
