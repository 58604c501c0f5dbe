"""From format 3 to format 4, with a module for each family of records."""
