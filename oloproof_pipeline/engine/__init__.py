"""One run: freezing its cases, executing them, and judging the outputs."""
