add_executable(structures structures.c)
target_link_libraries(structures library)

foreach(name fuzz_netlink fuzz_requests)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} daemon)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
endforeach()
