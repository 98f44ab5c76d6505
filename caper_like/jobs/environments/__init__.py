"""What a task runs in: a container, a Conda environment, or the host itself."""
