"""Take studies from an archive, and put their results back."""
