"""From a folder or a manifest to checked, split and cut training data."""
