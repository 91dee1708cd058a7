# Copy this folder to ci/gitlab in your project, `include` this file, and add a pipeline schedule.
include:
  - local: ci/gitlab/common.yml

rollproof-test:
  extends: .rollproof-with-engine
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  parallel: 2
  timeout: 3h
  variables:
    # Your folders or files, and any built-in scenarios by name: "scenarios rolling-upgrade". Empty means every built-in one.
    NIGHTLY_SCENARIOS: scenarios
  cache:
    key: rollproof-components-$CI_NODE_INDEX
    paths: [.rollproof]
    when: always
  script:
    # Add --allow-commands if your scenarios need it, and versions with --matrix from:to=1.32:1.33,1.33:1.34
    - |
      set --
      for one in $NIGHTLY_SCENARIOS; do set -- "$@" --scenarios "$one"; done
      rollproof test "$@" --include-ignored --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out "runs/shard-$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [runs]
    expire_in: 1 day

rollproof-report:
  extends: .rollproof
  needs: [rollproof-test]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  cache:
    # Not an artifact: the API gives only those of the last pipeline that passed.
    key: rollproof-last-night
    paths: [earlier]
  script:
    - if [ -f earlier/index.json ]; then rollproof report runs --compare earlier; else rollproof report runs; fi
    - rm -rf earlier && cp -r runs earlier && find earlier -name logs -prune -exec rm -r {} +
  artifacts:
    when: always
    paths: [runs]
    expire_in: 2 weeks
    reports:
      junit: runs/junit.xml
