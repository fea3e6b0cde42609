# As much of the tests as an emulator runs in some seconds: a program, and words that pick its cases.
add_custom_target(sample)
foreach(sample IN ITEMS
    "reduce"
    "numerics every_type /default/2"
    "numerics nan_wins /shm/"
    "numerics rounded_once /mixed/"
    "collectives chosen /shm/2"
    "collectives chosen /mixed/4"
    "collectives every_root /mixed/"
    "collectives forced /shm/3"
    "zero_copy chosen /shm/"
    "zero_copy as_soon_as"
    "large nontemporal /2"
    "quantization same_bits /4"
    "fast_paths"
    "groups /2"
    "threads /shm/"
    "arenas"
    "stripes every_algorithm /2"
    "mismatches counts_differ /shm/2"
    "deaths idle_ranks /mixed/"
    "messages"
    "streams")
  string(REGEX REPLACE "[ /]+" "." name "sample ${sample}")
  string(REGEX REPLACE "[.]$" "" name "${name}")
  separate_arguments(words UNIX_COMMAND "test_${sample}")
  list(GET words 0 program)
  add_dependencies(sample ${program})
  add_test(NAME ${name} COMMAND ${words})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120)
endforeach()
