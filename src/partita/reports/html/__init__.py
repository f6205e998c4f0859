"""`partita report`: one HTML file. Python writes the sections; the browser draws the days from packed data."""
