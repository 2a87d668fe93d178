"""Rubrics and prompts, as editors save them."""

import codecs


def decoded_text(data: bytes) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it, with Unix line ends. Raises UnicodeError for anything else."""
    text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    if "\0" in text:
        raise UnicodeError
    return text.replace("\r\n", "\n").replace("\r", "\n")
