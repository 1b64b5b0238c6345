"""The HTML report, whose figures the scripts in `assets` draw; and one tree as plain text."""
