"""The HTML report: figures gathered by SQL, drawn in the browser by the scripts in `assets`."""
