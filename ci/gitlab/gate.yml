# Copy this folder to ci/gitlab in your project, and `include` this file.
# It gates a merge request that changes the version in the file `kubernetes-version`.
include:
  - local: ci/gitlab/common.yml

rollproof-gate:
  extends: .rollproof-with-engine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [kubernetes-version]
  timeout: 2h
  script:
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - old=$(git show FETCH_HEAD:kubernetes-version)
    # The baseline rolls the cluster to the version that it has, so both sides restart every node once.
    - >-
      rollproof gate rolling-upgrade --time 90m --out gate
      --set "from=$old" --baseline "to=$old" --candidate "to=$(cat kubernetes-version)"
  artifacts:
    when: always
    expose_as: rollproof gate
    paths: [gate/]
