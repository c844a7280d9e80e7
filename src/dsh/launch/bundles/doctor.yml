command: Check the set-up, and say how to mend what is wrong
standalone: true
patch:
  - insert:
      - { id: doctor-app, name: dsh.apps.doctor, required: true }
