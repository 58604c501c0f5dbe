"""Arrays, frames and files become typed columns. Bad input is refused here."""
