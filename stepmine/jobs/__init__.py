"""What a user submits. Each command is a thin call of a function here."""
