# yaml-language-server: $schema=settings.schema.json
#
# reconciler run --config config/reconciler.yaml
#
# As it stands, this keeps the example in stack/ in sync. The lines that are commented out show a
# team's settings. Edits are picked up while the daemon runs. docs/settings.md lists everything.

listen: 127.0.0.1:8640
# public_url: https://reconciler.example.com   # for links in notifications and commit statuses
# data_dir: /var/lib/reconciler                # holds state: keep it, and back it up

sources:
  example:
    directory: stack                           # from this file's folder
  # infra:
  #   git: git@git.example.com:acme/infra.git
  #   ref: main
  #   poll: 15s
  #   ssh_key: {file: /run/secrets/deploy-key} # a secret is a file or a variable, never inline
  #   known_hosts: /etc/reconciler/known_hosts
  #   allowed_signers: /etc/reconciler/signers # refuses commits without a listed signature
  #   webhook_secret: {env: WEBHOOK_SECRET}    # POST /webhooks/infra
  #   commit_status: {forge: gitea, token: {env: FORGE_TOKEN}}

stacks:
  - name: example
    source: example
    drift: {interval: 10s, heal: true}
  # - name: network
  #   source: infra
  #   path: prod/network
  #   policy:
  #     mode: approve                          # auto, approve or observe
  # - name: "app-{dir}"                        # one stack for each folder that matches
  #   source: infra
  #   discover: prod/apps/*
  #   exclude: [prod/apps/legacy]
  #   labels: {app: "{dir}"}
  #   depends_on: [network]
  #   variables: {size: 3}
  #   var_files: [secrets.enc.yaml]            # read through sops
  #   backend_config: {key: "apps/{dir}.tfstate"}
  #   env:
  #     AWS_PROFILE: prod
  #     DEPLOY_KEY: {env: APPS_DEPLOY_KEY}     # reaches these stacks and no others
  #   policy:
  #     max_destroy: 10
  #     rules:                                 # for each change, the first match decides
  #       - {resources: ["module.db.*"], then: hold}
  #       - {resources: ["aws_instance.*"], actions: [delete, replace], then: allow}
  #     windows:
  #       - {kind: deny, cron: "0 16 * * 5", duration: 64h, time_zone: Europe/Berlin}
  #     check:                                 # gets the JSON plan on standard input
  #       command: [conftest, test, --parser, json, --policy, /etc/reconciler/policy, "-"]

# tokens:                                      # beside the one in the data directory
#   dashboard: {secret: {env: DASHBOARD_TOKEN}}
#   on-call: {secret: {file: /run/secrets/on-call-token}, role: operator}

# notifications:
#   chat:
#     url: {env: SLACK_URL}                    # any URL that Apprise takes
#     events: [held, failed, stalled, drifted]
