"""From a checkpoint to a bundle. What is measured here goes through the code that serves."""
