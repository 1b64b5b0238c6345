"""The task `any`, whose solutions the user's own reward function grades."""
