"""Follow the folder into which a recorder exports, and log an answer for each procedure."""
