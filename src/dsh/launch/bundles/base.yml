# A whole agent, without a front end.
extends: [core, models, shell, files, permissions, compaction, budget, checkpoints, library, work, programs, outside, customising, subagents]
