"""One session, asked about again and again as the operator and the file change things. No widget is in here."""
