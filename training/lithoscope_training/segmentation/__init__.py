"""Where the stone is: the finder that a bundle serves and `review` proposes with, and masks from clicks."""
