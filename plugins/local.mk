# One fragment for each plugin.
