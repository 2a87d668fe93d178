"""Asking a model: the request, the providers' wire formats, the shared endpoint and the reader of replies."""
