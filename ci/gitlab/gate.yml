# Copy this folder to ci/gitlab in your project, and `include` this file.
# It gates each of your scenarios in the folder SCENARIOS that a merge request changes, or whose files it changes.
include:
  - local: ci/gitlab/common.yml

rollproof-gate:
  extends: .rollproof-with-engine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  timeout: 4h
  variables:
    SCENARIOS: scenarios
  cache:
    # A merge request sees the night's caches only if the project does not keep separate ones for protected branches.
    - key: rollproof-components-gate
      fallback_keys: [rollproof-components-1]
      paths: [.rollproof]
      when: always
    - key: rollproof-last-night
      paths: [earlier]
      policy: pull
  retry: {max: 1, exit_codes: 4}
  script:
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    # If a scenario names a file that you build, build it in both trees after this line.
    - git worktree prune && git worktree add --detach .base FETCH_HEAD
    # Add --allow-commands if your scenarios need it, and you trust those who can open a merge request.
    - |
      mkdir -p earlier
      code=0
      rollproof gate "$SCENARIOS" --baseline-tree .base --reuse earlier --time 3h --out gate || code=$?
      case $code in
        0) ;;
        1) echo 'Regression: the change does worse than its base. See gate/index.html.' ;;
        2) echo 'Bad input: a scenario or an argument is wrong.' ;;
        3) echo 'Cannot tell: no regression was shown, and none was ruled out.' ;;
        *) echo 'Broken runner: a cluster could not be run. The log says why, and on which side.' ;;
      esac
      exit "$code"
  artifacts:
    when: always
    expose_as: rollproof gate
    paths: [gate/]
