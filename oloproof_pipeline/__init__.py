"""Release gates for systems that read or make images, audio or video."""
