"""From the bytes of a file to RGB frames. Training and serving both read through here."""
