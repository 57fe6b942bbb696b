name: Install funi
description: Builds funi once for each commit of it.
inputs:
  url: {description: The Git URL of funi, required: true}
  commit: {description: The commit to build, required: true}
runs:
  using: composite
  steps:
    - id: cache
      uses: actions/cache@v4
      with:
        path: ~/.cargo/bin/funi*
        key: funi-${{ runner.os }}-${{ runner.arch }}-${{ inputs.commit }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        URL: ${{ inputs.url }}
        COMMIT: ${{ inputs.commit }}
      run: cargo install --locked --git "${URL:?set FUNI_GIT_URL}" --rev "${COMMIT:?set FUNI_GIT_COMMIT}" funi
