"""Images and PDFs as values. `storage.attachments` keeps their bytes."""
