"""Reading and writing tables: delimited text and spreadsheets."""
