"""The `dataset` key of oloproof.yaml."""

DatasetEntry = str
