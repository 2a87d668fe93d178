"""`python -m oloproof_pipeline` is the oloproof command."""

from oloproof_pipeline.cli import main

main()
