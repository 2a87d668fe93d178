"""The HTTP client set-up that systems, judges, media and webhooks share."""
