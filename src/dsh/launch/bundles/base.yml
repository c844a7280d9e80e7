# A whole agent, without a front end.
extends: [core, models, shell, files]
