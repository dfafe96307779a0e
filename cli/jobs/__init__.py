"""The work that a command does on each file, and the planning and execution of batches."""
