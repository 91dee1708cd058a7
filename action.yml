name: Set up rollproof
description: Installs a released rollproof with its checksum verified, and caches the components that it downloads.

inputs:
  version:
    description: The release, such as 0.1.0. By default, the one that this action is from.
    default: ""
  download-url:
    description: The folder that has the release's archives and their .sha256 files. By default, the release on GitHub.
    default: ""
  cache:
    description: The name of this job's cache. Give each job of a matrix its own. Empty means no cache.
    default: ${{ github.job }}

outputs:
  unsaved-cache-key:
    description: >-
      The key under which the folder ROLLPROOF_CACHE is saved if the job passes, or empty if it is saved already.
      Pass it to actions/cache/save in a job that fails.
    value: ${{ steps.cache.outputs.cache-hit != 'true' && steps.key.outputs.key || '' }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/ci/github/install"'
      env:
        VERSION: ${{ inputs.version }}
        DOWNLOAD_URL: ${{ inputs.download-url }}
    # A saved cache never changes. A new one each week takes in new components, and drops those no longer used.
    - id: key
      if: inputs.cache != ''
      shell: bash
      run: |
        prefix=rollproof-$RUNNER_ARCH-$(date -u +%G-%V)-
        printf 'prefix=%s\nkey=%s\n' "$prefix" "$prefix$NAME" >> "$GITHUB_OUTPUT"
        echo "ROLLPROOF_CACHE=${ROLLPROOF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rollproof}" >> "$GITHUB_ENV"
      env:
        NAME: ${{ inputs.cache }}
    - id: cache
      if: inputs.cache != ''
      uses: actions/cache@v5
      with:
        path: ${{ env.ROLLPROOF_CACHE }}
        key: ${{ steps.key.outputs.key }}
        restore-keys: ${{ steps.key.outputs.prefix }}
