"""All Beam code, and the worker that it hosts."""

import logging

# Importing Beam without its Google Cloud extra warns of BigQuery, which is not used here.
logging.getLogger().addFilter(lambda record: not str(record.msg).startswith("apitools not found"))
