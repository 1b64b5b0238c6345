from stepmine.models.hub import shorten_spinning

shorten_spinning()  # As in a worker; the test modules import torch before any policy is opened.
