"""Where a script's time goes, by its own source lines, and what to change."""
