# Deploys the pipeline's flows to the work pool `partita`. From this folder:
#   prefect work-pool create partita --type process
#   prefect deploy --all
#   prefect worker start --pool partita

# Finds the pipeline's absolute path, and reads `schedule` and `timezone` from its pipeline.yaml.
build:
  - partita.flows.deploying.describe_pipeline:
      id: pipeline
      name: "shop"
      folder: "examples/shop"

# The flows come with the installed package.
pull: []

definitions:
  pipeline: &pipeline
    name: "shop"
    parameters:
      pipeline: "{{ pipeline.folder }}"
    work_pool:
      name: partita
      job_variables:
        env:
          DO_NOT_TRACK: "1"

deployments:
  - <<: *pipeline
    entrypoint: partita.flows.run.run
    schedules:
      - cron: "{{ pipeline.cron }}"
        timezone: "{{ pipeline.timezone }}"
        active: "{{ pipeline.scheduled }}"
  - <<: *pipeline
    entrypoint: partita.flows.backfill.backfill
  - <<: *pipeline
    entrypoint: partita.flows.reprocess.reprocess
  - <<: *pipeline
    entrypoint: partita.flows.publish.publish
  - <<: *pipeline
    entrypoint: partita.flows.rollback.rollback
