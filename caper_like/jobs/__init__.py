"""Running one task as a job: on which scheduler, in which environment, and how it ended."""
