command: Show a profile's plugins, services and listeners
standalone: true
patch:
  - insert:
      - { id: inspect-app, name: dsh.apps.inspect, required: true }
