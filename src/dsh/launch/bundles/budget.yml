# Cost, and limits on it.
patch:
  - insert:
      - { id: usage, name: dsh.features.usage.service }
      - { id: limits, name: dsh.safety.limits.service }
      - { id: repeat-guard, name: dsh.safety.limits.repeats }
      - { id: fallback, name: dsh.features.fallback }
      - { id: telemetry, name: dsh.features.telemetry.exporter, disabled: true }
