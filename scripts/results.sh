# shellcheck shell=bash
# Functions with which the test scripts configure a build, count results and report them.

passed=0 failed=0 skipped=0

# configure [CMAKE ARGUMENT]...: warnings are errors only in CI, whose compilers are known.
configure() {
  local werror=OFF
  [[ -z ${CI:-} ]] || werror=ON
  cmake "$@" -DECCL_WERROR="$werror"
}

# count_results STATUS PASSED FAILED SKIPPED: a run that failed without a failed test, or found
# no tests, counts as one failure.
count_results() {
  local status=$1 run_passed=$2 run_failed=$3 run_skipped=$4
  (((status == 0 && run_passed + run_skipped > 0) || run_failed > 0)) || run_failed=1
  passed=$((passed + run_passed)) failed=$((failed + run_failed)) skipped=$((skipped + run_skipped))
}

# run_as_test COMMAND...: counts the command as one test. Exit status 77 means skipped.
run_as_test() {
  local status=0
  "$@" || status=$?
  case $status in
    0) passed=$((passed + 1)) ;;
    77) skipped=$((skipped + 1)) ;;
    *) failed=$((failed + 1)) ;;
  esac
}

# count_in_ctest_log LOG OUTCOME: prints how many tests have a line that matches OUTCOME.
count_in_ctest_log() {
  grep -acE "^ *[0-9]+/[0-9]+ +Test +#[0-9]+: .*$2" "$1" || true
}

# count_ctest_results STATUS LOG
count_ctest_results() {
  local run_passed run_skipped
  run_passed=$(count_in_ctest_log "$2" ' Passed +[0-9.]+ sec')
  run_skipped=$(count_in_ctest_log "$2" '\*\*\*(Skipped|Not Run \(Disabled\))')
  count_results "$1" "$run_passed" $(($(count_in_ctest_log "$2" '') - run_passed - run_skipped)) "$run_skipped"
}

# count_script_results STATUS LOG: reads the last line, which summarise printed.
count_script_results() {
  local summary='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?'
  if [[ $(tail -n 1 "$2") =~ $summary ]]; then
    count_results "$1" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" "${BASH_REMATCH[4]:-0}"
  else
    count_results "$1" 0 0 0
  fi
}

# Prints a script's last line, and returns failure if any test failed.
summarise() {
  local summary="$passed passed, $failed failed"
  ((skipped == 0)) || summary+=", $skipped skipped"
  echo "$summary"
  ((failed == 0))
}
