add_library(eccl_cluster_support STATIC helpers.c internals.c launch.c)
target_link_libraries(eccl_cluster_support PUBLIC eccl_test_support)

foreach(topic IN ITEMS environment jobs startup)
  eccl_add_test(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE eccl_cluster_support)
  set_tests_properties(test_${topic} PROPERTIES LABELS sleepy)
endforeach()

# list_cases(variable source): the names of a test program's cases.
function(list_cases variable source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} cases REGEX "CASE\\(")
  list(TRANSFORM cases REPLACE ".*CASE\\(([a-z0-9_]+).*" "\\1")
  set(${variable} ${cases} PARENT_SCOPE)
endfunction()

# add_cases(topic pattern): makes a test of each case of test_TOPIC. Cases that match the pattern load
# the whole machine, or have deadlines that load could use up, so they run alone. The others mostly
# wait.
function(add_cases topic pattern)
  add_executable(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE eccl_cluster_support)
  list_cases(cases test_${topic}.c)
  foreach(case IN LISTS cases)
    add_test(NAME ${topic}.${case} COMMAND test_${topic} ${case}/)
    set_tests_properties(${topic}.${case} PROPERTIES
      TIMEOUT 600
      ENVIRONMENT "TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
    if(case MATCHES ${pattern})
      set_tests_properties(${topic}.${case} PROPERTIES RUN_SERIAL ON)
    else()
      set_tests_properties(${topic}.${case} PROPERTIES LABELS sleepy)
    endif()
  endforeach()
endfunction()

add_cases(scale "^(many|more)_ranks|stalled")
add_cases(unauthenticated "^a_flood")

# add_test_on_hosts(name command... [HOSTS argument of hosts.sh...]). Each test has a /run of its own.
# With Open MPI's session folder and shared memory there, these tests can run side by side.
function(add_test_on_hosts name)
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" HOSTS)
  if(NOT arg_HOSTS)
    set(arg_HOSTS 3)
  endif()
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/perf/hosts.sh ${arg_HOSTS}
    env TMPDIR=/run OMPI_MCA_btl_vader_backing_directory=/run ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 120
    SKIP_RETURN_CODE 77
    ENVIRONMENT "TSAN_OPTIONS=atexit_sleep_ms=0:halt_on_error=1")
endfunction()

# add_cases_on_hosts(topic library label [argument of hosts.sh]...): gives each case of test_TOPIC
# hosts of its own.
function(add_cases_on_hosts topic library label)
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  add_executable(test_${topic} test_${topic}.c)
  target_link_libraries(test_${topic} PRIVATE ${library})
  list_cases(cases test_${topic}.c)
  foreach(case IN LISTS cases)
    add_test_on_hosts(${topic}.${case} $<TARGET_FILE:test_${topic}> ${case}/ HOSTS ${ARGN})
    set_tests_properties(${topic}.${case} PROPERTIES LABELS "${label}")
  endforeach()
endfunction()

if(CMAKE_CROSSCOMPILING)
  return()
endif()

# A sanitizer's own memory would be much larger than the library's.
if(NOT ECCL_SANITIZER)
  add_cases(memory "^(every|all)_")
endif()

add_cases_on_hosts(hosts eccl_cluster_support "")
add_cases_on_hosts(links eccl_cluster_support "" --rate 400mbit --flow-rate 100mbit 3)
add_cases_on_hosts(privacy eccl_cluster_support sleepy)
target_link_options(test_privacy PRIVATE LINKER:--wrap=dlopen,--wrap=send,--wrap=sendmsg)

find_package(MPI REQUIRED COMPONENTS C)
find_program(OPEN_MPI_LAUNCHER NAMES mpirun.openmpi mpirun REQUIRED)
find_program(HYDRA_LAUNCHER mpiexec.hydra REQUIRED)
add_executable(launched launched.c)
target_link_libraries(launched PRIVATE eccl::eccl MPI::MPI_C)

# MPI and PMIx leak, and synchronise in ways that ThreadSanitizer cannot see.
set(launched env ASAN_OPTIONS=detect_leaks=0
  TSAN_OPTIONS=atexit_sleep_ms=0:ignore_noninstrumented_modules=1 $<TARGET_FILE:launched> 4)
set(mpirun ${OPEN_MPI_LAUNCHER} --allow-run-as-root --oversubscribe --bind-to none
  --mca pml ob1 --mca btl self,vader,tcp -n 4)
set(shell ${PROJECT_SOURCE_DIR}/perf/remote-shell)
set(mpirun_on_hosts ${mpirun} --mca plm_rsh_agent ${shell} --host host0:2,host1:2)

add_test(NAME launcher.mpirun COMMAND ${mpirun} -x ECCL_SOCKET_IFNAME=lo ${launched} eccl invalid eccl)
# When mpirun ends it removes a folder that another mpirun may need to start.
set_tests_properties(launcher.mpirun PROPERTIES TIMEOUT 120 RESOURCE_LOCK mpirun)
add_test_on_hosts(launcher.mpirun_on_hosts ${mpirun_on_hosts} ${launched} eccl eccl eccl)
add_test_on_hosts(launcher.before_mpi ${mpirun_on_hosts} ${launched} eccl init mpi eccl finalize)
add_test_on_hosts(launcher.after_mpi ${mpirun_on_hosts} ${launched} init eccl mpi finalize eccl)
add_test_on_hosts(launcher.absent_rank ${mpirun_on_hosts} ${launched} init absent finalize)
set(hydra ${HYDRA_LAUNCHER} -launcher ssh -launcher-exec ${shell}
  -localhost 10.77.0.254 -hosts host1,host2 -n 4)
add_test_on_hosts(launcher.hydra
  ${hydra} -genv ECCL_COMM_ID host1:4000 -genv ECCL_TOKEN a-secret-of-the-job ${launched} eccl eccl)
set(runs ${CMAKE_CURRENT_SOURCE_DIR}/runs.sh)
# timeout stays between the launcher and the rank, as a user's wrapper does.
add_test_on_hosts(launcher.hydra_runs ${runs} ${hydra} timeout 60 ${launched} id)

if(NOT ECCL_SANITIZER)
  add_test_on_hosts(launcher.mpirun_runs
    ${runs} ${mpirun_on_hosts} -x ECCL_COMM_ID -x ECCL_TOKEN ${launched} id)
  add_test_on_hosts(launcher.slurm ${CMAKE_CURRENT_SOURCE_DIR}/slurm.sh $<TARGET_FILE:launched>)
endif()
