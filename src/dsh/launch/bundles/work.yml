# Organising work: jobs, to-dos, questions, plans, goals and schedules.
patch:
  - insert:
      - { id: jobs, name: dsh.features.jobs.service }
      - { id: job-tools, name: dsh.features.jobs.tools }
      - { id: todo, name: dsh.features.todo.tool }
      - { id: ask-user, name: dsh.features.ask }
      - { id: plan-mode, name: dsh.features.plan.mode }
      - { id: goals, name: dsh.features.goals.tools }
      - { id: schedules, name: dsh.features.schedules.tools }
