"""DuckDB views, recipes and exports."""
