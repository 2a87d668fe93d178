"""Asking a model. Each module imports only those after it:

base         what the rubric, checklist and pairwise judges share
session      one judge during one run: from a case's files and prompt to its verdict
client       chat, transcription, pictures and speech from one model
exhibits     a case's files as attachments (images, transcription)
providers    the APIs' wire formats
endpoint     concurrency, rate limits and retries (failures, connections)
reply        finding the answer in a reply (answers, prompt)
"""
