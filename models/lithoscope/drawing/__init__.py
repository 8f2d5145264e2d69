"""Pictures of a result: overlays and the explanation sheet."""
