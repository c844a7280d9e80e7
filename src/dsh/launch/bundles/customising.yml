# Skills, attachments and hooks.
patch: []
