# shellcheck shell=bash
# What the test scripts share: how strictly they build, and how they count and report.

passed=0 failed=0 skipped=0

# configure [CMAKE ARGUMENT]...: warnings are errors only in CI, whose compilers are known.
configure() {
  local werror=OFF
  [[ -z ${CI:-} ]] || werror=ON
  cmake "$@" -DECCL_WERROR="$werror"
}

# tally STATUS PASSED FAILED SKIPPED: a run can also fail as a whole, as when it finds no tests.
tally() {
  local status=$1 good=$2 bad=$3 idle=$4
  (((status == 0 && good + idle > 0) || bad > 0)) || bad=1
  passed=$((passed + good)) failed=$((failed + bad)) skipped=$((skipped + idle))
}

# run_as_test COMMAND...
run_as_test() {
  local status=0
  "$@" || status=$?
  case $status in
    0) passed=$((passed + 1)) ;;
    77) skipped=$((skipped + 1)) ;;
    *) failed=$((failed + 1)) ;;
  esac
}

# count_in_ctest_log LOG OUTCOME: the tests whose line matches OUTCOME.
count_in_ctest_log() {
  grep -acE "^ *[0-9]+/[0-9]+ +Test +#[0-9]+: .*$2" "$1" || true
}

# tally_ctest STATUS LOG
tally_ctest() {
  local good idle
  good=$(count_in_ctest_log "$2" ' Passed +[0-9.]+ sec')
  idle=$(count_in_ctest_log "$2" '\*\*\*(Skipped|Not Run \(Disabled\))')
  tally "$1" "$good" $(($(count_in_ctest_log "$2" '') - good - idle)) "$idle"
}

# tally_script STATUS LOG: for a script that ends as summarise does.
tally_script() {
  local summary='^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?'
  if [[ $(tail -n 1 "$2") =~ $summary ]]; then
    tally "$1" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" "${BASH_REMATCH[4]:-0}"
  else
    tally "$1" 0 0 0
  fi
}

# Prints a script's last line, and fails if a test did.
summarise() {
  local summary="$passed passed, $failed failed"
  ((skipped == 0)) || summary+=", $skipped skipped"
  echo "$summary"
  ((failed == 0))
}
