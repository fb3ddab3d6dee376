name: tensorproof
description: Proves ONNX models, C kernels and Horn clauses safe for every input inside a contract
branding:
  icon: check-circle
  color: green

inputs:
  files:
    description: Files, folders or globs to check, one on each line
    required: true
  options:
    description: Further options of `tensorproof check`, parted by spaces, such as `--baseline baseline.json`
    default: ""
  output:
    description: A file for the report, in the format that its extension names. Without one, the report goes to the log.
    default: ""
  allow-unknown:
    description: Whether the step passes where the verdict is unknown
    default: "false"
  program:
    description: A tensorproof that is installed already. Without one, this version is built and kept in the cache.
    default: ""

outputs:
  verdict:
    description: proved, violated or unknown. With a baseline, that of the findings that are new or worse.
    value: ${{ steps.check.outputs.verdict }}

runs:
  using: composite
  steps:
    # `hashFiles` sees only the workspace, and a branch's name does not say which commit it is at.
    - id: source
      if: inputs.program == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find . \( -name .git -o -name target \) -prune -o -type f -print | LC_ALL=C sort |
          git hash-object --stdin-paths | git hash-object --stdin)
        echo "digest=$digest" >>"$GITHUB_OUTPUT"

    - id: cache
      if: inputs.program == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tensorproof-wheel
        key: tensorproof-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - id: install
      if: inputs.program == ''
      shell: bash
      run: |
        cd "$RUNNER_TEMP"
        python3 -m venv tensorproof
        [[ -d tensorproof-wheel ]] || tensorproof/bin/pip wheel --no-deps --wheel-dir tensorproof-wheel "$GITHUB_ACTION_PATH"
        tensorproof/bin/pip install --quiet "$(echo tensorproof-wheel/*.whl)[solver]"

    # Saved here, since a job that fails on a finding would save nothing at its end.
    - if: inputs.program == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tensorproof-wheel
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - id: check
      shell: bash
      env:
        FILES: ${{ inputs.files }}
        OPTIONS: ${{ inputs.options }}
        OUTPUT: ${{ inputs.output }}
        ALLOW_UNKNOWN: ${{ inputs.allow-unknown }}
        PROGRAM: ${{ inputs.program }}
      run: |
        shopt -s globstar 2>/dev/null || true
        read -rd '' -a options <<<"$OPTIONS" || true
        # Each line is one glob. One that matches nothing stays as it is, and so is an error.
        IFS=$'\n'
        # shellcheck disable=SC2206
        files=($FILES)
        status=0
        "${PROGRAM:-$RUNNER_TEMP/tensorproof/bin/tensorproof}" check "${options[@]}" ${OUTPUT:+"--output=$OUTPUT"} -- "${files[@]}" || status=$?
        verdicts=([0]=proved [1]=violated [3]=unknown)
        echo "verdict=${verdicts[status]}" | tee -a "$GITHUB_OUTPUT"
        [[ $status == 3 && $ALLOW_UNKNOWN == true ]] || exit "$status"
